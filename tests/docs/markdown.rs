//! As much of Markdown as the docs use.

use std::fs;

use crate::support::files::in_repository;

pub struct Page {
    /// From the repository's root.
    pub name: String,
    /// All that is outside the fenced blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub language: String,
    pub text: String,
}

impl Page {
    pub fn read(name: &str) -> Self {
        Self::parse(name, &fs::read_to_string(in_repository(name)).unwrap())
    }

    pub fn parse(name: &str, text: &str) -> Self {
        let mut page = Self { name: name.into(), prose: String::new(), blocks: Vec::new() };
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            let Some(language) = line.trim_start().strip_prefix("```") else {
                page.prose += &format!("{line}\n");
                continue;
            };
            let indent = &line[..line.len() - line.trim_start().len()];
            let inside = lines.by_ref().take_while(|line| line.trim() != "```");
            let text =
                inside.map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line)));
            page.blocks.push(Block { language: language.into(), text: text.collect() });
        }
        page
    }

    /// The README and all of `docs/`.
    pub fn all() -> Vec<Self> {
        let files = fs::read_dir(in_repository("docs")).unwrap();
        let names = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
        let names = names.filter(|name| name.ends_with(".md")).chain(["README.md".into()]);
        names.map(|name| Self::read(&name)).collect()
    }

    pub fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    pub fn links(&self) -> Vec<String> {
        let outside_code: String = self.prose.split('`').step_by(2).collect();
        let starts = outside_code.split("](").skip(1);
        starts.map(|rest| rest.split(')').next().unwrap().to_owned()).collect()
    }

    /// As GitHub makes them from the headings.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.lines().filter(|line| line.starts_with('#')).map(|line| {
            let heading = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            heading.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
        })
    }
}

/// A script's commands, without comments. A here-document or a loop is one command.
pub fn commands(script: &str) -> Vec<String> {
    let script = script.replace("\\\n", "");
    let (mut commands, mut lines) = (Vec::new(), script.lines());
    while let Some(line) = lines.next() {
        let mut command = without_comment(line).to_owned();
        let end = match command.split_once("<<") {
            Some((_, word)) => Some(word.trim_matches(['\'', ' ']).to_owned()),
            None => command.ends_with("; do").then(|| "done".to_owned()),
        };
        if let Some(end) = end {
            let body: Vec<_> = lines.by_ref().take_while(|line| *line != end).collect();
            command = format!("{command}\n{}\n{end}", body.join("\n"));
        }
        commands.extend(Some(command).filter(|command| !command.is_empty()));
    }
    commands
}

/// A `#` within quotes starts no comment.
fn without_comment(line: &str) -> &str {
    let marks = line.match_indices('#').map(|(at, _)| &line[..at]);
    let mut starts = marks.filter(|before| before.is_empty() || before.ends_with(' '));
    starts.find(|before| shlex::split(before).is_some()).unwrap_or(line).trim()
}
