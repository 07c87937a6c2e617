//! git. `DIRECTORY/.git` stands for the history and index of the repository around a directory.

use deedbook_proto::v1::Verb::{self, Connect, Create, Delete, Read, Update};

use super::files::inside;
use crate::touch::{
    resource,
    shell::{
        call::{Call, Code, Machine, UNSTATED, named_uri},
        dialect::Dialect,
        options::Options,
        reading::{Audience, LossKind, Report, Spread},
        word::{Word, fits, is_among},
    },
};

const GLOBAL_FLAGS: &str = "C= c= P|no-pager p|paginate no-optional-locks literal-pathspecs \
    no-replace-objects git-dir= work-tree= bare";
/// Settings that run nothing and move nothing.
const HARMLESS_SETTINGS: &str =
    "user.* color.* advice.* core.quotepath=* commit.gpgsign=false core.pager=cat core.editor=true";

/// These only read the repository.
const READERS: &str = "status diff log show blame annotate rev-parse rev-list ls-files ls-tree \
    describe shortlog merge-base cat-file check-ignore check-attr for-each-ref show-ref grep \
    name-rev diff-tree diff-index diff-files count-objects whatchanged cherry range-diff \
    show-branch verify-commit verify-tag var version";
/// These change files, and only the repository or a patch says which.
const MERGERS: &str = "merge rebase cherry-pick revert am apply bisect submodule sparse-checkout";

/// The other subcommands that are common.
const OTHERS: &str = "add commit rm mv restore checkout switch reset clean stash branch tag remote \
    config worktree init clone push pull fetch ls-remote reflog gc update-ref";

/// Names the loss of each command that points a branch at another commit, whatever it held.
pub const MOVES_BRANCH: &str = "git branch --force";

/// Whether a name is one of git's own, which no alias can replace.
pub fn is_git_command(name: &str) -> bool {
    [READERS, MERGERS, OTHERS].iter().any(|names| is_among(name, names))
}

pub fn read(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let (global, rest) = Options::leading(arguments, GLOBAL_FLAGS)?;
    let is_harmless =
        |setting: &Word| HARMLESS_SETTINGS.split(' ').any(|it| fits(&setting.text, it));
    if !global.values("c").all(is_harmless) || global.has_any("git-dir work-tree") {
        call.opaque_because("is given a setting that may change what it does");
    }
    for directory in global.values("C") {
        call.scope.change_directory(directory);
    }
    let elsewhere = global.value("work-tree").cloned().or(call.scope.environment("GIT_WORK_TREE"));
    if let Some(directory) = elsewhere {
        call.scope.change_directory(&directory);
    } else if global.has("git-dir") || call.scope.is_assigned("GIT_DIR") {
        call.scope.lose_directories();
    }
    if let Some(log) = call.scope.environment("GIT_TRACE").filter(|it| it.text.starts_with('/')) {
        call.file(&log, Update);
    }
    let (command, arguments) = rest.split_first()?;
    match command.known()? {
        name @ ("show" | "cat-file" | "grep") => show(name, arguments, call),
        name if is_among(name, READERS) => inspect(arguments, call),
        name @ ("read-tree" | "checkout-index") => plumb(name, arguments, call),
        name if is_among(name, MERGERS) => merge(name, arguments, call),
        "add" | "stage" => add(arguments, call),
        "commit" => commit(arguments, call),
        "rm" => remove(arguments, call),
        "mv" => {
            Options::parse(arguments, "f|force v|verbose")?;
            super::files::transfer("mv", arguments, call)?;
            repository(call, Update)
        }
        "restore" => restore(arguments, call),
        "checkout" => checkout(arguments, call),
        "switch" => switch(arguments, call),
        "reset" => reset(arguments, call),
        "clean" => clean(arguments, call),
        "stash" => stash(arguments, call),
        "branch" => branch(arguments, call),
        "tag" => tag(arguments, call),
        "remote" => remote(arguments, call),
        "config" => config(arguments, call),
        "worktree" => worktree(arguments, call),
        "init" => {
            let options = call.options(arguments, "q|quiet b|initial-branch= object-format=")?;
            if let Some(directory) = options.operands.first() {
                call.scope.change_directory(directory);
            }
            repository(call, Create)
        }
        "clone" => clone(arguments, call),
        "push" => push(arguments, call),
        name @ ("pull" | "fetch" | "ls-remote") => fetch(name, arguments, call),
        name => match global.values("c").filter_map(|it| alias(it, name)).last() {
            Some(meaning) => {
                let arguments: Vec<&str> = arguments.iter().map(|it| it.text.as_str()).collect();
                let script = aliased_script(meaning, &arguments);
                call.run(Code::Source(Dialect::Bash, script), Machine::This);
                Some(())
            }
            None => expire(name, arguments, call),
        },
    }
}

/// What a setting makes of the subcommand `name`, if it is its alias.
fn alias<'w>(setting: &'w Word, name: &str) -> Option<&'w str> {
    setting.known()?.strip_prefix("alias.")?.strip_prefix(name)?.strip_prefix('=')
}

/// The script that git runs for an alias with this meaning.
pub fn aliased_script(meaning: &str, arguments: &[&str]) -> String {
    let start = meaning.strip_prefix('!').map_or_else(|| format!("git {meaning}"), String::from);
    format!("{start} {}", shlex::try_join(arguments.iter().copied()).unwrap_or_default())
}

fn inspect(arguments: &[Word], call: &mut Call) -> Option<()> {
    repository(call, Read);
    // Before `--`, only git can tell a path from a revision.
    pathspecs(call, arguments.iter().skip_while(|word| !word.is("--")).skip(1), Read);
    let does_more = |word: &Word| {
        let flags = "--out* --no-index --ext-d* -O* --open-files-in-pager*";
        flags.split(' ').any(|flag| fits(&word.text, flag))
    };
    (!arguments.iter().any(does_more)).then_some(())
}

/// The readers that print what files hold, as `git show HEAD:a` does.
fn show(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let result = inspect(arguments, call);
    if name == "grep" && !arguments.iter().any(|word| word.is("--")) {
        call.here(Read);
    }
    for object in arguments.iter().filter(|word| name != "grep" && !word.text.starts_with('-')) {
        let path = object.known().and_then(|text| text.split_once(':')).map(|(_, path)| path);
        if let Some(path) = path.filter(|path| !path.is_empty() && !path.contains([':', ' '])) {
            call.perhaps(|call| call.file(&Word::literal(path), Read));
        }
    }
    result
}

/// The low-level commands that write the index over the work tree.
fn plumb(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = Options::lenient(arguments, "u reset f|force a|all n|dry-run prefix=");
    let overwrites = match name {
        "read-tree" => options.has("u") && options.has("reset"),
        _ => options.has("f") && !options.has("prefix"),
    };
    if overwrites && !options.has("n") {
        let paths = if name == "read-tree" { &[] } else { &options.operands[..] };
        discard(call, &format!("git {name}"), paths);
    }
    repository(call, Update);
    work_tree(call)
}

fn merge(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let has = |words: &str| arguments.iter().any(|word| is_among(&word.text, words));
    let only_looks = match name {
        "apply" => has("--check --stat --numstat --summary") && !has("--apply"),
        "submodule" => arguments.first().is_none_or(|word| word.is("status")),
        _ => false,
    };
    if only_looks {
        return repository(call, Read);
    }
    if name == "submodule" && has("deinit") && has("-f --force") {
        let paths = arguments.iter().skip(1).filter(|word| !word.text.starts_with('-'));
        discard(call, "git submodule deinit --force", &paths.collect::<Vec<_>>());
    }
    repository(call, Update);
    work_tree(call)
}

fn add(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "A|all u|update f|force v|verbose N|intent-to-add n|dry-run p|patch \
        renormalize ignore-errors no-all chmod= sparse";
    let options = call.options(arguments, FLAGS)?;
    if options.has("n") {
        return repository(call, Read);
    }
    pathspecs(call, options.operands.iter().copied(), Read);
    if options.operands.is_empty() {
        call.here(Read);
    }
    repository(call, Update);
    call.send("git add", call.locate(&Word::literal(".git")), Audience::Commit);
    Some(())
}

fn commit(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "m|message= F|file= a|all q|quiet v|verbose s|signoff n|no-verify amend \
        no-edit allow-empty allow-empty-message author= date= S|gpg-sign? no-gpg-sign fixup= \
        squash= C|reuse-message= reset-author trailer= o|only i|include cleanup= dry-run";
    let options = call.options(arguments, FLAGS)?;
    if options.has("dry-run") {
        return repository(call, Read);
    }
    call.streams(options.values("F"), Read);
    if options.has("a") {
        call.perhaps(|call| call.here(Read));
    }
    pathspecs(call, options.operands.iter().copied(), Read);
    repository(call, Update);
    call.send("git commit", call.locate(&Word::literal(".git")), Audience::Commit);
    Some(())
}

fn remove(arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = call.options(arguments, "r f|force q|quiet n|dry-run cached ignore-unmatch")?;
    if options.has("n") {
        return repository(call, Read);
    }
    if !options.has("cached") {
        pathspecs(call, options.operands.iter().copied(), Delete);
        // Without it, git refuses to remove what no commit holds.
        if options.has("f") {
            discard(call, "git rm --force", &options.operands);
        }
    }
    repository(call, Update)
}

fn restore(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "S|staged W|worktree s|source= q|quiet ours theirs m|merge p|patch";
    let options = call.options(arguments, FLAGS)?;
    if options.has("W") || !options.has("S") {
        pathspecs(call, options.operands.iter().copied(), Update);
        if !options.has_any("ours theirs p") {
            discard(call, "git restore", &options.operands);
        }
    }
    repository(call, if options.has("S") { Update } else { Read })
}

fn checkout(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str =
        "b= B= orphan= f|force q|quiet t|track? no-track d|detach m|merge ours theirs p|patch";
    let options = call.options(arguments, FLAGS)?;
    repository(call, Update);
    let operands = &options.operands[..];
    let paths = match (options.separator, operands) {
        (Some(at), _) => &operands[at..],
        (None, _) if options.has_any("b B orphan") => &[],
        (None, [first, ..]) if looks_like_path(first) => operands,
        (None, [_revision, paths @ ..]) => paths,
        (None, []) => &[],
    };
    if paths.is_empty() {
        if options.has("f") {
            discard(call, "git checkout --force", &[]);
        }
        if let Some(branch) = options.value("B").filter(|_| !operands.is_empty()) {
            forget(call, MOVES_BRANCH, Some(branch));
        }
        let only_names_branch = operands.is_empty() && options.has_any("b B") && !options.has("f");
        return if only_names_branch { Some(()) } else { work_tree(call) };
    }
    // Without `--`, a branch of that name would come first.
    let may_be_branch = options.separator.is_none() && operands.len() == 1 && !paths[0].is(".");
    call.is_certain &= !may_be_branch;
    pathspecs(call, paths.iter().copied(), Update);
    if !options.has_any("ours theirs p") {
        discard(call, "git checkout --", paths);
    }
    if may_be_branch {
        call.opaque_because("is given a name that may be a branch or a path");
    }
    Some(())
}

/// `src/a.rs` does, and `release/1.x` and `v1.2` do not.
fn looks_like_path(word: &Word) -> bool {
    let has_extension = word.text.rsplit_once('.').is_some_and(|(stem, extension)| {
        extension.starts_with(char::is_alphabetic)
            && extension.chars().all(char::is_alphanumeric)
            && !(extension == "x" && stem.ends_with(char::is_numeric))
    });
    has_extension || word.is_glob || word.text.starts_with(['.', '/']) || word.text.ends_with('/')
}

fn switch(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "c|create= C|force-create= orphan= f|force|discard-changes q|quiet \
        t|track? no-track d|detach m|merge guess no-guess";
    let options = call.options(arguments, FLAGS)?;
    repository(call, Update);
    if options.has("f") {
        discard(call, "git switch --discard-changes", &[]);
    }
    if let Some(branch) = options.value("C").filter(|_| !options.operands.is_empty()) {
        forget(call, MOVES_BRANCH, Some(branch));
    }
    let only_names_branch =
        options.operands.is_empty() && options.has_any("c C") && !options.has("f");
    if only_names_branch { Some(()) } else { work_tree(call) }
}

fn reset(arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = call.options(arguments, "hard soft mixed merge keep q|quiet N p|patch")?;
    repository(call, Update);
    if options.has("hard") {
        discard(call, "git reset --hard", &[]);
    }
    if options.has_any("hard merge keep") { work_tree(call) } else { Some(()) }
}

fn clean(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "f|force d x X q|quiet n|dry-run i|interactive e|exclude=";
    let options = call.options(arguments, FLAGS)?;
    let here = Word::literal(".");
    let paths = if options.operands.is_empty() { &[&here][..] } else { &options.operands[..] };
    if options.has("n") {
        pathspecs(call, paths.iter().copied(), Read);
        return Some(());
    }
    // It deletes some files below these, and leaves others.
    pathspecs(call, paths.iter().copied(), Update);
    let command = match (options.has("x"), options.has("X")) {
        (true, _) => "git clean -x",
        (_, true) => "git clean -X",
        _ => "git clean",
    };
    for path in paths {
        call.lose(LossKind::UntrackedFiles, command, call.locate(path));
    }
    call.reports(Report::GitClean, call.locate(&here));
    call.opaque_because("deletes files, and only the repository knows which");
    Some(())
}

fn stash(arguments: &[Word], call: &mut Call) -> Option<()> {
    match arguments.first().map_or("push", |word| &word.text) {
        "list" | "show" => inspect(arguments, call),
        action @ ("drop" | "clear") => {
            let name = arguments[1..].iter().find(|word| !word.text.starts_with('-'));
            forget(call, &format!("git stash {action}"), name);
            repository(call, Update)
        }
        _ => {
            repository(call, Update);
            work_tree(call)
        }
    }
}

fn branch(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "a|all r|remotes v|verbose l|list show-current d|delete D f|force q|quiet \
        m|M|move c|C|copy u|set-upstream-to= unset-upstream t|track? no-track contains no-contains \
        merged no-merged points-at= sort= format= color? no-color";
    let options = call.options(arguments, FLAGS)?;
    let is_listing = options.has_any("l contains no-contains merged no-merged")
        || options.operands.is_empty() && !options.has_any("u unset-upstream");
    if !options.has("r") && (options.has("D") || options.has("d") && options.has("f")) {
        for name in &options.operands {
            forget(call, "git branch -D", Some(name));
        }
    } else if options.has("f") && !options.has_any("d m c") && !is_listing {
        forget(call, MOVES_BRANCH, options.operands.first().copied());
    }
    repository(call, if is_listing { Read } else { Update })
}

fn tag(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "l|list n? d|delete a|annotate s|sign f|force m|message= v|verify contains \
        no-contains merged no-merged points-at= sort= format=";
    let options = call.options(arguments, FLAGS)?;
    let is_listing =
        options.operands.is_empty() || options.has_any("l v contains no-contains merged no-merged");
    repository(call, if is_listing { Read } else { Update })
}

fn remote(arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = call.options(arguments, "v|verbose push all add delete")?;
    match options.operands.first().map_or(Some("get-url"), |word| word.known())? {
        "get-url" => repository(call, Read),
        "add" | "remove" | "rm" | "rename" | "set-url" => repository(call, Update),
        "show" => fetch("ls-remote", &arguments[1..], call),
        "prune" | "update" => fetch("fetch", &arguments[1..], call),
        _ => None,
    }
}

fn config(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "global system local worktree f|file= get|get-all|get-regexp l|list add \
        replace-all unset|unset-all|remove-section show-origin show-scope bool int type= default= \
        name-only z|null";
    let options = call.options(arguments, FLAGS)?;
    let action = options.operands.first().map_or("", |word| &word.text);
    let writes = !options.has("get")
        && action != "get"
        && (options.has("unset") || options.operands.len() > 1);
    let path = match options.value("f") {
        Some(path) => path.clone(),
        None if options.has("system") => Word::literal("/etc/gitconfig"),
        None if options.has("global") => Word { is_home: true, ..Word::literal("~/.gitconfig") },
        None => Word::literal(".git/config"),
    };
    call.file(&path, if writes { Update } else { Read });
    (action != "edit").then_some(())
}

fn worktree(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "b|B= f|force d|detach q|quiet v|verbose track no-checkout porcelain";
    let options = call.options(arguments, FLAGS)?;
    let (action, operands) = options.operands.split_first()?;
    match (action.known()?, operands) {
        ("list", _) => return repository(call, Read),
        ("prune" | "lock" | "unlock", _) => {}
        ("add", [path, ..]) => call.tree(path, Create),
        ("remove", [path]) => {
            call.file(path, Delete);
            if options.has("f") {
                discard(call, "git worktree remove --force", operands);
            }
        }
        _ => return None,
    }
    repository(call, Update)
}

/// The commands that tidy or rewrite history.
fn expire(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let has = |patterns: &str| {
        arguments.iter().any(|word| patterns.split(' ').any(|it| fits(&word.text, it)))
    };
    let is_loss = match name {
        "reflog" if !has("expire delete drop") => return inspect(arguments, call),
        "reflog" | "prune" | "filter-branch" | "filter-repo" if has("-n --dry-run --analyze") => {
            false
        }
        "reflog" | "prune" | "filter-branch" | "filter-repo" => true,
        "gc" => has("--prune=now --prune=all"),
        "update-ref" => has("-d"),
        "repack" | "pack-refs" | "update-index" | "notes" => false,
        _ => return None,
    };
    if is_loss {
        forget(call, &format!("git {name}"), None);
    }
    repository(call, Update);
    if name.starts_with("filter-") { work_tree(call) } else { Some(()) }
}

fn clone(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "depth= b|branch= o|origin= q|quiet v|verbose progress single-branch \
        filter= no-tags n|no-checkout recurse-submodules|recursive? shallow-submodules sparse";
    let options = call.options(arguments, FLAGS)?;
    let source = options.operands.first()?;
    match remote_url(source.known()?) {
        Some(url) => {
            call.url(&url, Connect);
            call.url(&url, Read);
        }
        None => call.file(source, Read),
    }
    let name = source.text.trim_end_matches('/').trim_end_matches(".git");
    let default = inside(&Word::literal("."), &Word::literal(name.rsplit(':').next()?));
    call.tree(options.operands.get(1).copied().unwrap_or(&default), Create);
    Some(())
}

fn push(arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "f|force force-with-lease? force-if-includes u|set-upstream q|quiet \
        v|verbose tags follow-tags all|branches mirror prune d|delete no-verify n|dry-run atomic \
        o|push-option= porcelain progress";
    let options = call.options(arguments, FLAGS)?;
    repository(call, Read);
    if options.has("n") {
        exchange(call, options.operands.first().copied(), Read);
        return Some(());
    }
    let uri = exchange(call, options.operands.first().copied(), Update);
    let by_flag = [("mirror", "mirror"), ("f", "force"), ("d", "delete"), ("prune", "prune")]
        .into_iter()
        .chain([("force-with-lease", "force-with-lease")])
        .find(|(flag, _)| options.has(flag))
        .map(|(_, spelling)| spelling);
    let mut refspecs: Vec<&str> = options.operands.iter().skip(1).map(|it| &it.text[..]).collect();
    if refspecs.is_empty() {
        refspecs.push("");
    }
    for refspec in refspecs {
        let spelling = match refspec.chars().next() {
            Some('+') => Some("force"),
            Some(':') if refspec.len() > 1 => Some("delete"),
            _ => by_flag,
        };
        if let Some(spelling) = spelling {
            let name = refspec.rsplit(['+', ':']).next().filter(|name| !name.is_empty());
            let command = format!("git push --{spelling}");
            call.lose_named(LossKind::RemoteHistory, &command, uri.clone(), name);
        }
    }
    call.send("git push", uri, Audience::Remote);
    Some(())
}

fn fetch(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "f|force q|quiet v|verbose t|tags no-tags all p|prune r|rebase? no-rebase \
        ff ff-only no-ff no-edit autostash depth= deepen= unshallow heads";
    let options = call.options(arguments, FLAGS)?;
    repository(call, if name == "ls-remote" { Read } else { Update });
    if name == "pull" {
        work_tree(call);
    }
    exchange(call, options.operands.first().copied(), Read);
    Some(())
}

/// Lists the use of a remote, and returns its URI.
fn exchange(call: &mut Call, remote: Option<&Word>, verb: Verb) -> Option<String> {
    let default = Word::literal(UNSTATED);
    let remote = remote.unwrap_or(&default);
    if remote.text.starts_with(['.', '/', '~']) {
        call.tree(remote, verb);
        return call.locate(remote);
    }
    let uri = remote.known().and_then(|name| match remote_url(name) {
        Some(url) => Some(resource::normalise(&url, "")),
        None => named_uri("git", &[UNSTATED, name]),
    });
    match &uri {
        Some(uri) => {
            call.url(uri, Connect);
            call.url(uri, verb);
        }
        None => call.opaque(),
    }
    uri
}

/// A URL as it is, and `user@host:path` as an `ssh` URL.
fn remote_url(remote: &str) -> Option<String> {
    let (host, path) = remote.split_once(':').filter(|(host, _)| !host.contains('/'))?;
    let url = if path.starts_with("//") { remote.into() } else { format!("ssh://{host}/{path}") };
    (host.len() > 1).then_some(url)
}

/// Always `Some`, so that a reader can end with it.
fn repository(call: &mut Call, verb: Verb) -> Option<()> {
    call.file(&Word::literal(".git"), verb);
    Some(())
}

/// Files change, and only the repository knows which. Always `Some`, as [`repository`] is.
pub fn work_tree(call: &mut Call) -> Option<()> {
    call.spread = Spread::WorkTree;
    call.file(&Word::literal("."), Update);
    call.spread = Spread::Named;
    call.opaque_because("changes files, and only the repository knows which");
    Some(())
}

/// Throws away the changes to these paths, or to all if there are none.
fn discard(call: &mut Call, command: &str, paths: &[&Word]) {
    let here = Word::literal(".");
    for path in paths.iter().copied().chain(paths.is_empty().then_some(&here)) {
        let path = if path.text.starts_with(':') { &here } else { path };
        call.lose(LossKind::UncommittedWork, command, call.locate(path));
    }
}

/// Throws away commits of this repository.
fn forget(call: &mut Call, command: &str, name: Option<&Word>) {
    let uri = call.locate(&Word::literal(".git"));
    call.lose_named(LossKind::LocalHistory, command, uri, name.and_then(Word::known));
}

fn pathspecs<'w>(call: &mut Call, paths: impl Iterator<Item = &'w Word>, verb: Verb) {
    for path in paths {
        // In git's own globs, a `*` crosses folders.
        let is_pattern = path.text.starts_with(':') || path.text.contains(['*', '?', '[']);
        if !path.text.starts_with(':') && (path.is_glob || !path.text.contains('*')) {
            call.tree(path, verb);
        } else if verb != Read {
            work_tree(call);
        }
        if is_pattern && verb != Read {
            call.opaque_because("matches a pattern against the repository's files");
        }
    }
}
