//! The README and `docs/`, read as they are: their commands run, and their links lead somewhere.
//!
//! A `sh` block is run. A `text` block is output that the page's commands have printed, where a
//! line `...` stands for any lines. Settings are parsed, and given to the product if it reads them.

mod exceptions;
mod markdown;
mod shell;

use std::{fs, io::Write, path::Path};

use exceptions::{NOT_RUN, SETTINGS, STAND_INS};
use markdown::{Block, Page, commands};
use regex::Regex;
use serde_json::Value;
use shell::{Shell, find_program};

use crate::support::{
    assert_has,
    files::{copy_folder, in_repository},
    home::Home,
};

/// The section of `setup.sh` for this page.
fn setup(page: &Page) -> &'static str {
    let mut sections = include_str!("setup.sh").split("\n## ");
    sections.find_map(|section| section.strip_prefix(&page.name)).unwrap_or_default()
}

fn parse_arguments(words: &[String]) -> Result<(), String> {
    if words.get(1).is_some_and(|word| word == "migrate") && !cfg!(feature = "cluster") {
        return Ok(());
    }
    deedbook::cli::definition().try_get_matches_from(words).map(drop).map_err(|it| it.to_string())
}

fn parse_command(command: &str) -> Result<(), String> {
    match command.starts_with("deedbook ") {
        true => parse_arguments(&shlex::split(command).ok_or("its quotes do not match")?),
        false => Ok(()),
    }
}

fn run_script(shell: &mut Shell, script: &str) -> Result<(), String> {
    commands(script).iter().try_for_each(|shown| {
        let command = STAND_INS.iter().fold(shown.clone(), |it, (old, new)| it.replace(old, new));
        let outcome = match NOT_RUN.iter().any(|(start, _)| command.starts_with(start)) {
            true => parse_command(shown),
            false => shell.run(&command),
        };
        outcome.map_err(|cause| format!("`{shown}`: {cause}"))
    })
}

/// Dates, times and the widths of columns may differ.
fn find_output(shown: &str, printed: &str) -> Result<(), String> {
    let moment = Regex::new(r"\d{4}-\d\d-\d\d([ T][\d:.]+Z?)?").unwrap();
    let plain = |text: &str| -> String {
        let text = moment.replace_all(text, "TIME");
        let line = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        "\n".to_owned() + &text.lines().map(line).collect::<String>()
    };
    let all = plain(printed);
    let mut rest = &all[..];
    for part in shown.split("\n...\n").map(plain) {
        let at = rest.find(&part).ok_or_else(|| format!("this:{part}is not in:\n{printed}"))?;
        rest = &rest[at + part.len() - 1..];
    }
    Ok(())
}

fn settings_file(block: &Block) -> Option<&'static str> {
    let listed = SETTINGS.iter().find(|(line, _)| block.text.contains(line));
    listed.filter(|_| block.language == "toml").map(|(_, file)| *file)
}

fn check_block(shell: &mut Shell, block: &Block) -> Result<(), String> {
    let Block { language, text } = block;
    let is_listed = NOT_RUN.iter().any(|(start, _)| text.lines().any(|it| it.starts_with(start)));
    match &language[..] {
        "sh" => run_script(shell, text),
        "text" => find_output(text, &shell.printed),
        "toml" if settings_file(block).is_some() => {
            text.parse::<toml::Table>().map(drop).map_err(|error| error.to_string())
        }
        "json" => {
            let value: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
            value["mcpServers"].as_object().into_iter().flatten().try_for_each(|(_, server)| {
                let words =
                    [&server["command"]].into_iter().chain(server["args"].as_array().unwrap());
                parse_arguments(&words.map(|it| it.as_str().unwrap().into()).collect::<Vec<_>>())
            })
        }
        "ini" if is_listed => {
            let started =
                text.lines().filter_map(|it| it.strip_prefix("ExecStart=/usr/local/bin/"));
            started.map(parse_command).reduce(Result::and).ok_or("it starts nothing")?
        }
        _ => Err(format!("this `{language}` block is not in tests/docs/exceptions.rs:\n{text}")),
    }
}

fn check_page(page: &Page, demo: &Path) -> Result<(), String> {
    let scripts = page.blocks.iter().map(|block| &block.text[..]).chain([setup(page)]);
    let uses = |tool: &&str| scripts.clone().flat_map(str::lines).any(|it| it.starts_with(*tool));
    if let Some(tool) =
        ["curl", "openssl"].into_iter().filter(uses).find(|it| find_program(it).is_none())
    {
        // Past the harness's capture, so that a skip is never silent.
        let _ = writeln!(std::io::stderr(), "SKIPPED: {} needs {tool}", page.name);
        return Ok(());
    }
    let mut shell = Shell::new();
    copy_folder(demo, &shell.path("demo"));
    copy_folder(&in_repository("examples"), &shell.path("work/examples"));
    for block in &page.blocks {
        if let Some(file) = settings_file(block) {
            fs::write(shell.path("work").join(file), &block.text).unwrap();
        }
    }
    run_script(&mut shell, setup(page)).map_err(|cause| format!("in setup.sh, {cause}"))?;
    page.blocks.iter().try_for_each(|block| check_block(&mut shell, block))
}

#[test]
fn the_commands_run_and_print_what_is_shown() {
    let (home, pages) = (Home::empty(), Page::all());
    let demo = home.rows("demo").remove(0);
    let demo = Path::new(demo["dir"].as_str().unwrap());
    let failures: Vec<String> = std::thread::scope(|scope| {
        let check =
            |page: &Page| check_page(page, demo).map_err(|it| format!("{}: {it}", page.name));
        let threads: Vec<_> = pages.iter().map(|page| scope.spawn(move || check(page))).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap().err()).collect()
    });
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_wrong_page_fails() {
    let demo = Home::empty();
    for (blocks, complaint) in [
        ("```sh\ndeedbook init --no-such-flag\n```", "unexpected argument"),
        ("```sh\ndeedbook init --dir /var/lib/deedbook --no-such-flag\n```", "unexpected argument"),
        ("```sh\ndeedbook init\n```\n```text\nMade a ledger\n```", "is not in"),
        ("```\ndeedbook init\n```", "exceptions.rs"),
        ("```toml\nnew = 1\n```", "exceptions.rs"),
    ] {
        assert_has(
            check_page(&Page::parse("new.md", blocks), &demo.path("")).unwrap_err(),
            complaint,
        );
    }
}

#[test]
fn every_exception_is_still_needed() {
    let blocks: String =
        Page::all().into_iter().flat_map(|it| it.blocks).map(|it| it.text).collect();
    for (shown, _) in NOT_RUN.iter().chain(STAND_INS).chain(SETTINGS) {
        assert!(blocks.contains(shown), "no page shows `{shown}`");
    }
}

/// Commands within a sentence or a table have placeholders, so only their flags are looked up.
#[test]
fn the_flags_in_sentences_exist() {
    let (mut root, mut unknown) = (deedbook::cli::definition(), Vec::new());
    root.build();
    for page in Page::all() {
        for span in page.code_spans() {
            let mut words = span.split_whitespace().skip_while(|it| *it == "deedbook").peekable();
            let mut command = &root;
            while let Some(below) = words.peek().and_then(|word| command.find_subcommand(word)) {
                command = below;
                words.next();
            }
            let flags =
                words.take_while(|word| *word != "--").filter_map(|it| it.strip_prefix("--"));
            for flag in flags.filter(|_| command.get_name() != root.get_name()) {
                let mut all =
                    command.get_subcommands().chain([command]).flat_map(|it| it.get_arguments());
                if !all.any(|known| known.get_long() == flag.split('=').next()) {
                    unknown.push(format!("{}: `{span}`", page.name));
                }
            }
        }
    }
    assert!(unknown.is_empty(), "{unknown:#?}");
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let (mut broken, listed) = (Vec::new(), Page::read("README.md").links());
    for page in Page::all().into_iter().chain([Page::read("sdk/python/README.md")]) {
        assert!(page.name == "README.md" || listed.contains(&page.name), "{}", page.name);
        for link in page.links().iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = Path::new(&page.name);
            let target = if file.is_empty() { own.into() } else { own.with_file_name(file) };
            let has_anchor =
                || Page::read(target.to_str().unwrap()).anchors().any(|it| it == anchor);
            if !(in_repository(&target).exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
