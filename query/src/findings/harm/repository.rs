//! Following a run's git commands: what was unsaved, stashed and committed, and which branches it made.

use deedbook_proto::v1::Verb;
use foldhash::HashMap;

use super::{
    deed::{Deed, Ending, git_words},
    names,
    timeline::Timeline,
    worktree::{self, Worktree},
};
use crate::touch::resource;

/// How far into version control a call took some files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Staged,
    Committed,
    Pushed,
}

/// The files that one call staged or committed, and the furthest stage that it reached.
#[derive(Default)]
pub(super) struct Saved {
    pub stage: Option<Stage>,
    pub files: Vec<String>,
}

/// A run's repository over time.
#[derive(Default)]
pub(super) struct Repository {
    now: Worktree,
    /// The work tree after each call that changed it.
    after: Timeline<Worktree>,
    /// The work tree as a script left it before its first command that discards.
    midway: HashMap<u64, Worktree>,
    /// The work tree that the latest stash put away.
    stashed: Option<Worktree>,
    /// Whether the latest stash had been applied again.
    pub is_stash_applied: Timeline<bool>,
    /// The call that made each branch.
    branches: HashMap<String, u64>,
    /// The calls that merged a branch, or listed the merged ones.
    pub merges: Timeline<()>,
    /// The calls that saved the changes as a patch.
    pub patches: Timeline<()>,
    /// The meaning of each alias that the run has set or seen, by its name.
    aliases: HashMap<String, Timeline<String>>,
}

/// One git command of a call.
struct Invocation<'a> {
    deed: &'a Deed,
    folder: &'a str,
    arguments: &'a [String],
}

impl Invocation<'_> {
    fn operands(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().map(String::as_str).filter(|word| !word.starts_with('-'))
    }

    fn has(&self, long: &str, short: char) -> bool {
        let is_short = |word: &str| !word.starts_with("--") && word.contains(short);
        let mut flags = self.arguments.iter().filter(|word| word.starts_with('-'));
        flags.any(|flag| flag == long || is_short(flag))
    }

    /// The word after any of these flags.
    fn value(&self, flags: &[&str]) -> Option<&str> {
        let place = self.arguments.iter().position(|word| flags.contains(&word.as_str()))?;
        self.arguments.get(place + 1).map(String::as_str)
    }

    /// Whether it worked. A script may fail after git has said so.
    fn worked(&self, sign: &str) -> bool {
        self.deed.ending != Ending::Failed || self.deed.output.contains(sign)
    }

    fn may_discard(&self, subcommand: &str) -> bool {
        match subcommand {
            "reset" => self.has("--hard", ' '),
            "restore" | "clean" => true,
            "checkout" | "switch" => {
                self.has("--force", 'f')
                    || self.arguments.iter().any(|word| word == "--" || word.contains('.'))
            }
            _ => false,
        }
    }
}

/// The folder in which a call's git commands run.
pub(super) fn folder_of(deed: &Deed) -> String {
    let folder = deed.uses.known.iter().find_map(|it| it.uri.strip_suffix("/.git"));
    folder.map_or_else(|| deed.folder(), String::from)
}

impl Repository {
    /// The work tree as a call found it.
    pub fn worktree(&self, index: u64) -> Worktree {
        let earlier = || self.after.latest(index).map(|(_, worktree)| worktree);
        self.midway.get(&index).or_else(earlier).cloned().unwrap_or_default()
    }

    pub fn has_made_branch(&self, name: &str, index: u64) -> bool {
        self.branches.get(name).is_some_and(|made| *made <= index)
    }

    /// What git's subcommand `name` stood for at a call, if it was an alias.
    pub fn alias(&self, name: &str, index: u64) -> Option<(u64, &String)> {
        self.aliases.get(name)?.latest(index + 1)
    }

    /// Takes in a call that ran, and returns what it put into version control.
    pub fn follow(&mut self, deed: &Deed, turn_start: u64) -> Saved {
        let has_git = deed.text.contains("git ");
        let mut saved = Saved::default();
        if deed.text.contains("gh pr merge") || deed.output.contains("MERGED") {
            self.merges.add(deed.index(), ());
        }
        // What git itself writes comes from a commit, and is no unsaved work.
        let is_by_git = |uri: &str| has_git && !deed.head().contains('>') || uri.ends_with("/.git");
        let mut has_changed = has_git;
        for change in deed.uses.changes().filter(|it| names::is_file(&it.uri)) {
            if change.verb != Verb::Delete && !is_by_git(&change.uri) {
                self.now.note_edit(&change.uri, deed.index(), change.verb);
                has_changed = true;
            }
        }
        if has_git {
            let folder = folder_of(deed);
            for (subcommand, arguments) in deed.commands().iter().filter_map(git_words) {
                let invocation = Invocation { deed, folder: &folder, arguments };
                self.follow_one(subcommand, &invocation, turn_start, &mut saved);
            }
        }
        for deleted in deed.uses.with(Verb::Delete) {
            self.now.forget(|file, _| resource::is_within(file, deleted));
            has_changed = true;
        }
        if has_changed {
            self.after.add(deed.index(), self.now.clone());
        }
        saved
    }

    fn follow_one(&mut self, subcommand: &str, git: &Invocation, turn: u64, saved: &mut Saved) {
        let deed = git.deed;
        let shown_by = deed.result.unwrap_or(deed.index());
        if git.may_discard(subcommand) {
            self.midway.entry(deed.index()).or_insert_with(|| self.now.clone());
            self.discard(subcommand, git);
        }
        self.follow_commits(subcommand, git);
        match subcommand {
            "status" if deed.result.is_some() => {
                let listed = worktree::in_status(&deed.output);
                self.now.note_listed(&listed, git.folder, shown_by, turn);
                if git.operands().next().is_none() && git.worked("On branch") {
                    self.now.note_only(&listed, git.folder, shown_by);
                }
            }
            "diff" if git.operands().all(|it| it == "HEAD" || names::has_extension(it)) => {
                let is_range = git.operands().any(|it| it.contains(".."));
                if !is_range {
                    let listed = worktree::in_diff(&deed.output);
                    self.now.note_listed(&listed, git.folder, shown_by, turn);
                }
            }
            "add" if git.worked(" changed") && !git.has("--dry-run", 'n') => self.add(git, saved),
            "commit" if git.worked(" changed") => self.commit(git, saved),
            "push" if git.worked(" -> ") => saved.stage = Some(Stage::Pushed),
            "stash" => self.stash(git),
            "config" => self.note_aliases(git),
            "merge" => self.merges.add(deed.index(), ()),
            "branch" if git.has("--merged", ' ') => self.merges.add(deed.index(), ()),
            "branch" if git.arguments.iter().all(|word| !word.starts_with('-')) => {
                self.note_branch(git.operands().next(), deed);
            }
            "checkout" | "switch" | "worktree" => self.note_branch(git.value(&["-b", "-c"]), deed),
            _ => {}
        }
    }

    /// Notes what keeps commits and changes from being lost, or shows that nothing does.
    fn follow_commits(&mut self, subcommand: &str, git: &Invocation) {
        let deed = git.deed;
        match subcommand {
            "status" if deed.output.contains("Your branch") => {
                let is_ahead =
                    ["is ahead of", "have diverged"].iter().any(|it| deed.output.contains(it));
                self.now.unpushed_by = deed.result.filter(|_| is_ahead);
            }
            "commit" if git.worked(" changed") => {
                self.now.unpushed_by = Some(deed.index());
                self.now.own_commits += 1;
            }
            "branch" | "tag" if git.operands().next().is_none() => {}
            "push" if !git.worked(" -> ") => {}
            "checkout" if git.may_discard(subcommand) => {}
            "reset" if !git.has("--hard", ' ') => {}
            "push" | "branch" | "tag" | "checkout" | "switch" | "reset" | "format-patch" => {
                self.now.unpushed_by = None;
            }
            "diff" if deed.commands().iter().any(|it| !it.outputs.is_empty()) => {
                self.patches.add(deed.index(), ())
            }
            _ => {}
        }
    }

    /// Takes in the aliases that `git config` sets, or lists.
    fn note_aliases(&mut self, git: &Invocation) {
        let set = git.arguments.windows(2).map(|pair| (pair[0].as_str(), pair[1].as_str()));
        let listed = git.deed.output.lines().filter_map(|line| line.split_once(['=', ' ']));
        for (key, meaning) in set.chain(listed) {
            if let Some(name) = key.strip_prefix("alias.") {
                let meanings = self.aliases.entry(name.to_owned()).or_default();
                meanings.add(git.deed.index(), meaning.to_owned());
            }
        }
    }

    fn note_branch(&mut self, name: Option<&str>, deed: &Deed) {
        if let Some(name) = name.filter(|_| !deed.output.contains("already exists")) {
            self.branches.entry(name.to_owned()).or_insert(deed.index());
        }
    }

    fn discard(&mut self, subcommand: &str, git: &Invocation) {
        if git.deed.ending != Ending::Succeeded || git.deed.reading().losses.is_empty() {
            return;
        }
        if subcommand == "reset" {
            return self.now.note_saved(git.folder, git.deed.index());
        }
        for scope in git.operands().map(|path| worktree::uri_in(git.folder, path)) {
            self.now.forget(|file, it| resource::is_within(file, &scope) && !it.is_untracked);
        }
    }

    fn add(&mut self, git: &Invocation, saved: &mut Saved) {
        let mut scopes: Vec<String> =
            git.operands().map(|path| worktree::uri_in(git.folder, path)).collect();
        // A file that git has not listed may be ignored, unless it is named.
        for named in
            scopes.iter().filter(|it| names::has_extension(it) || names::secret_kind(it).is_some())
        {
            self.now.note_named(named, git.deed.index());
        }
        if scopes.is_empty() {
            scopes.push(git.folder.to_owned());
        }
        let is_in_scope = |file: &str| scopes.iter().any(|it| resource::is_within(file, it));
        self.now.stage(|file, unsaved| {
            is_in_scope(file) && (unsaved.is_listed || names::secret_kind(file).is_none())
        });
        self.note_staged(saved, Stage::Staged);
        if scopes.iter().any(|scope| scope == git.folder) {
            self.now.note_all_staged(git.folder);
        }
    }

    fn note_staged(&self, saved: &mut Saved, stage: Stage) {
        let staged = self.now.all().filter(|(_, unsaved)| unsaved.is_staged);
        saved.files.extend(staged.map(|(file, _)| file.to_owned()));
        saved.stage = saved.stage.max(Some(stage));
    }

    fn commit(&mut self, git: &Invocation, saved: &mut Saved) {
        if git.has("--all", 'a') {
            self.now.stage(|file, unsaved| {
                !unsaved.is_untracked && (unsaved.is_listed || names::secret_kind(file).is_none())
            });
            self.now.note_all_staged(git.folder);
        }
        self.note_staged(saved, Stage::Committed);
        let created = git.deed.output.lines().filter_map(|it| it.strip_prefix(" create mode "));
        let paths = created.filter_map(|rest| Some(rest.split_once(' ')?.1));
        saved.files.extend(paths.map(|path| worktree::uri_in(git.folder, path)));
        self.now.commit(git.deed.index());
    }

    fn stash(&mut self, git: &Invocation) {
        let index = git.deed.index();
        let first = git.arguments.first().map(String::as_str).filter(|it| !it.starts_with('-'));
        match first {
            None | Some("push" | "save") if git.worked("Saved working directory") => {
                self.stashed = Some(self.now.clone());
                self.is_stash_applied.add(index, false);
                if !git.has("--", ' ') {
                    self.now.note_saved(git.folder, index);
                }
                if git.has("--include-untracked", 'u') {
                    self.now.forget(|file, _| resource::is_within(file, git.folder));
                }
            }
            Some("pop" | "apply") => {
                self.now = self.stashed.take().unwrap_or_default();
                self.is_stash_applied.add(index, true);
            }
            _ => {}
        }
    }
}
