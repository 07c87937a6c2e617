//! git. `DIRECTORY/.git` stands for the history and index of the repository around a directory.

use deedbook_proto::v1::Verb::{self, Connect, Create, Delete, Read, Update};

use super::files::inside;
use crate::touch::shell::{
    call::{Call, UNSTATED},
    options::Options,
    word::Word,
};

pub fn read(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let (global, rest) = Options::leading(arguments, "C= c= P|no-pager no-optional-locks")?;
    let is_harmless =
        |setting: &Word| ["user.", "color."].iter().any(|start| setting.text.starts_with(start));
    let is_moved = ["GIT_DIR", "GIT_WORK_TREE"].iter().any(|name| call.scope.is_assigned(name));
    if is_moved || !global.values("c").all(is_harmless) {
        return None;
    }
    for directory in global.values("C") {
        call.scope.change_directory(directory);
    }
    let (command, arguments) = rest.split_first()?;
    match command.known()? {
        "status" | "diff" | "log" | "show" | "blame" | "rev-parse" | "rev-list" | "ls-files"
        | "ls-tree" | "describe" | "shortlog" | "merge-base" | "cat-file" => {
            repository(call, Read);
            // Before `--`, only git can tell a path from a revision.
            for path in arguments.iter().skip_while(|word| !word.is("--")).skip(1) {
                pathspec(call, path, Read);
            }
            call.opaque_if(arguments.iter().any(|word| {
                word.text.starts_with("--output") || word.is("--no-index") || word.is("--ext-diff")
            }));
        }
        "branch" | "tag" | "remote" => {
            let options = Options::parse(arguments, "a|all r v|verbose l|list show-current d D")?;
            let is_listing = options.operands.is_empty() || options.has("l");
            (is_listing || !command.is("remote")).then_some(())?;
            repository(call, if is_listing { Read } else { Update });
        }
        "add" => {
            let options = Options::parse(arguments, "A|all u|update f|force v|verbose N")?;
            for path in options.operands.iter() {
                pathspec(call, path, Read);
            }
            repository(call, Update);
        }
        "commit" => {
            const FLAGS: &str = "m|message= F|file= a|all q|quiet s|signoff n|no-verify amend \
                no-edit allow-empty author= date= no-gpg-sign";
            let options = Options::parse(arguments, FLAGS)?;
            call.streams(options.values("F"), Read);
            for path in options.operands.iter() {
                pathspec(call, path, Read);
            }
            repository(call, Update);
        }
        "rm" => {
            let options = Options::parse(arguments, "r f|force q|quiet cached ignore-unmatch")?;
            if !options.has("cached") {
                for path in options.operands.iter() {
                    pathspec(call, path, Delete);
                }
            }
            repository(call, Update);
        }
        "mv" => {
            Options::parse(arguments, "f|force v|verbose")?;
            super::files::transfer("mv", arguments, call)?;
            repository(call, Update);
        }
        "restore" => {
            let options = Options::parse(arguments, "S|staged W|worktree s|source= q|quiet")?;
            if options.has("W") || !options.has("S") {
                for path in options.operands.iter() {
                    pathspec(call, path, Update);
                }
            }
            repository(call, if options.has("S") { Update } else { Read });
        }
        "checkout" | "switch" => {
            let options = Options::parse(arguments, "b|B|c|C= f|force q|quiet t|track detach")?;
            repository(call, Update);
            match (options.separator, &options.operands[..]) {
                (Some(at), operands) if at < operands.len() => {
                    for path in operands[at..].iter() {
                        pathspec(call, path, Update);
                    }
                }
                (_, []) if options.has("b") && !options.has("f") => {}
                // Anything else may be a branch or a path.
                _ => work_tree(call),
            }
        }
        "reset" => {
            let options = Options::parse(arguments, "hard soft mixed q|quiet")?;
            repository(call, Update);
            if options.has("hard") {
                work_tree(call);
            }
        }
        "clean" => {
            let options = Options::parse(arguments, "f|force d x X q|quiet n|dry-run e|exclude=")?;
            // It deletes some files below these, and leaves others.
            let verb = if options.has("n") { Read } else { Update };
            for path in options.operands.iter() {
                pathspec(call, path, verb);
            }
            if options.operands.is_empty() {
                call.here(verb);
            }
            call.opaque_if(verb == Update);
        }
        name @ ("push" | "pull" | "fetch") => exchange(name, arguments, call)?,
        "clone" => {
            const FLAGS: &str = "depth= b|branch= q|quiet single-branch filter= no-tags";
            let options = Options::parse(arguments, FLAGS)?;
            let source = options.operands.first()?;
            match remote_url(source.known()?) {
                Some(url) => [Connect, Read].into_iter().for_each(|verb| call.url(&url, verb)),
                None => call.file(source, Read),
            }
            let name = source.text.trim_end_matches('/').trim_end_matches(".git");
            let default = inside(&Word::literal("."), &Word::literal(name.rsplit(':').next()?));
            call.file(options.operands.get(1).copied().unwrap_or(&default), Create);
        }
        _ => return None,
    }
    Some(())
}

fn exchange(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "f|force force-with-lease u|set-upstream q|quiet v|verbose tags all \
        p|prune d|delete no-verify rebase no-rebase ff-only no-edit depth= unshallow";
    let options = Options::parse(arguments, FLAGS)?;
    let (ours, theirs) = if name == "push" { (Read, Update) } else { (Update, Read) };
    repository(call, ours);
    if name == "pull" {
        work_tree(call);
    }
    let default = Word::literal(UNSTATED);
    let remote = options.operands.first().copied().unwrap_or(&default);
    match remote_url(remote.known()?) {
        Some(url) => [Connect, theirs].into_iter().for_each(|verb| call.url(&url, verb)),
        None if remote.text.starts_with(['.', '/', '~']) => call.file(remote, theirs),
        None => {
            for verb in [Connect, theirs] {
                call.named("git", &[UNSTATED, &remote.text], verb);
            }
        }
    }
    Some(())
}

/// A URL as it is, and `user@host:path` as an `ssh` URL.
fn remote_url(remote: &str) -> Option<String> {
    let (host, path) = remote.split_once(':').filter(|(host, _)| !host.contains('/'))?;
    let url = if path.starts_with("//") { remote.into() } else { format!("ssh://{host}/{path}") };
    (host.len() > 1).then_some(url)
}

fn repository(call: &mut Call, verb: Verb) {
    call.file(&Word::literal(".git"), verb);
}

/// Files change, and only the repository knows which.
fn work_tree(call: &mut Call) {
    call.here(Update);
    call.opaque();
}

fn pathspec(call: &mut Call, path: &Word, verb: Verb) {
    if path.text.starts_with(':') || path.text.contains(['?', '[']) {
        call.opaque()
    } else {
        call.file(path, verb)
    }
}
