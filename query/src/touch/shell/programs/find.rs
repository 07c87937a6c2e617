//! find, fd and xargs, which work on paths that only a pattern can stand for.

use deedbook_proto::v1::Verb::Read;

use crate::touch::shell::{
    call::{Call, Code, Input, Machine},
    options::Options,
    word::{Word, is_among},
};

const PLAIN: &str = "( ) ! -not -o -or -a -and -print -print0 -ls -prune -quit -empty -depth \
    -xdev -mount -executable -readable -writable -true -false -delete";
const VALUED: &str = "-name -iname -path -ipath -wholename -regex -iregex -regextype -type \
    -maxdepth -mindepth -size -mtime -mmin -atime -amin -ctime -cmin -newer -newermt -perm \
    -user -group -printf";
const RUNNERS: &str = "-exec -ok -execdir -okdir";
/// Whatever files these get, they only read them.
const READERS: &str = "cat grep head tail wc ls stat file du sha256sum md5sum";
const PATTERNS_MAX: usize = 64;
/// The variable that stands for a placeholder inside a script.
const FOUND_VARIABLE: &str = "_found";

/// A test, action or operator, with its arguments.
struct Primary<'a> {
    name: &'a str,
    values: &'a [Word],
}

struct Search<'a> {
    starts: &'a [Word],
    expression: Vec<Primary<'a>>,
    /// The expression has more than could be read.
    is_cut: bool,
}

impl<'a> Search<'a> {
    fn parse(arguments: &'a [Word]) -> Self {
        let is_link_flag = |word: &&Word| is_among(&word.text, "-H -L -P");
        let arguments = &arguments[arguments.iter().take_while(is_link_flag).count()..];
        let is_path = |word: &&Word| !word.text.starts_with(['-', '(', '!']);
        let (starts, mut rest) = arguments.split_at(arguments.iter().take_while(is_path).count());
        let mut expression = Vec::new();
        while let Some((primary, after)) = Self::primary(rest) {
            expression.push(primary);
            rest = after;
        }
        Self { starts, expression, is_cut: !rest.is_empty() }
    }

    fn primary(words: &'a [Word]) -> Option<(Primary<'a>, &'a [Word])> {
        let (name, rest) = words.split_first()?;
        let name = name.known()?;
        if is_among(name, RUNNERS) {
            let end = rest.iter().position(|word| word.is(";") || word.is("+"))?;
            return Some((Primary { name, values: &rest[..end] }, &rest[end + 1..]));
        }
        let is_valued = is_among(name, VALUED);
        let (values, rest) = rest.split_at_checked(is_valued.into())?;
        (is_valued || is_among(name, PLAIN)).then_some((Primary { name, values }, rest))
    }

    /// Globs, one of which the name of all that it acts on matches. `None` if any name might do.
    fn names(&self) -> Option<Vec<&'a str>> {
        let is = |at: usize, names| {
            self.expression.get(at).is_some_and(|primary| is_among(primary.name, names))
        };
        let is_negated = |at: usize| at > 0 && is(at - 1, "! -not");
        let is_name = |at: usize| is(at, "-name") && !is_negated(at);
        let mut names = Vec::new();
        for (at, primary) in self.expression.iter().enumerate() {
            let is_action = is(at, RUNNERS) || is(at, "-delete -print -print0");
            let is_between_names = at > 0 && is_name(at - 1) && is_name(at + 1);
            if is(at, "-o -or") && !is_between_names
                || is(at, "(") && is_negated(at)
                || is_action && names.is_empty()
            {
                return None;
            }
            if is_name(at) {
                let is_plain = |name: &&str| {
                    !name.contains(['?', '[', '{', '\\', '/']) && !matches!(*name, "" | "." | "..")
                };
                names.push(primary.values.first()?.known().filter(is_plain)?);
            }
        }
        (!self.is_cut && !names.is_empty()).then_some(names)
    }

    /// Patterns that cover all it can find.
    fn found(&self) -> Vec<Word> {
        let is_flat = self.expression.iter().any(|primary| {
            primary.name == "-maxdepth" && primary.values.iter().all(|depth| depth.is("1"))
        });
        let between = if is_flat { "/" } else { "/**/" };
        let here = [Word::literal(".")];
        let starts = if self.starts.is_empty() { &here[..] } else { self.starts };
        let names = self.names().filter(|names| names.len() * starts.len() <= PATTERNS_MAX);
        let names = names.unwrap_or_else(|| vec!["*"]);
        let is_usable =
            |start: &&Word| !start.text.is_empty() && (start.is_glob || !start.text.contains('*'));
        let mut found = Vec::new();
        let skips_starts = self.expression.iter().any(|primary| {
            primary.name == "-mindepth" && primary.values.iter().all(|depth| !depth.is("0"))
        });
        for start in starts.iter().filter(is_usable) {
            // A start is tested like all that is below it.
            let last = start.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let may_fit = |name: &&str| {
                start.is_glob || name.matches('*').count() > 1 || name_fits(last, name)
            };
            if !skips_starts && !matches!(last, "." | "..") && names.iter().any(may_fit) {
                found.push(start.clone());
            }
            found.extend(names.iter().map(|name| Word {
                text: [&start.text, between, name].concat(),
                is_glob: true,
                ..start.clone()
            }));
        }
        found
    }
}

/// Whether a name fits a glob that has at most one `*`.
fn name_fits(name: &str, glob: &str) -> bool {
    match glob.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == glob,
    }
}

pub fn find(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let search = Search::parse(arguments);
    call.files(search.starts, Read);
    if search.starts.is_empty() {
        call.here(Read);
    }
    // It succeeds though nothing matches.
    call.is_certain = false;
    let found = search.found();
    if search.expression.iter().any(|primary| primary.name == "-delete") {
        call.is_shallow = true;
        for path in &found {
            call.remove(path);
        }
    }
    let runners = search.expression.iter().filter(|primary| is_among(primary.name, RUNNERS));
    for runner in runners.take(PATTERNS_MAX) {
        let only_reads = runner.values.first().is_some_and(|it| is_among(&it.text, READERS));
        if !only_reads || runner.name.ends_with("dir") {
            call.opaque_because("runs a command on what it finds");
        }
        // In another directory, only the paths that it is given still mean the same.
        let is_portable = |word: &Word| word.is("{}") || word.text.starts_with(['-', '/']);
        if !runner.name.ends_with("dir") || runner.values.iter().skip(1).all(is_portable) {
            run(runner.values, Some("{}"), &found, call);
        }
    }
    (!search.is_cut).then_some(())
}

/// Reads fd, and the command that it runs on what it finds.
pub fn fd(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "H|hidden I|no-ignore u|unrestricted s|case-sensitive i|ignore-case g|glob \
        F|fixed-strings a|absolute-path L|follow 0|print0 d|max-depth= min-depth= t|type= \
        e|extension= E|exclude= S|size= changed-within= changed-before= c|color= j|threads=";
    let is_runner = |word: &Word| is_among(&word.text, "-x --exec -X --exec-batch");
    let (search, command) =
        arguments.split_at(arguments.iter().take_while(|it| !is_runner(it)).count());
    let options = Options::parse(search, FLAGS)?;
    let here = Word::literal(".");
    let starts =
        options.operands.get(1..).filter(|it| !it.is_empty()).map_or(vec![&here], <[_]>::to_vec);
    call.files(starts.iter().copied(), Read);
    let Some((_, command)) = command.split_first() else { return Some(()) };
    call.opaque_because("runs a command on what it finds");
    call.is_certain = false;
    let name = fd_name(&options);
    let below = |start: &&Word| Word {
        text: format!("{}/**/{name}", start.text),
        is_glob: true,
        ..(*start).clone()
    };
    let found: Vec<Word> = starts.iter().filter(|it| it.known().is_some()).map(below).collect();
    let command = command.split(|word| word.is(";")).next()?;
    let placeholder = command.iter().any(|word| word.text.contains('{')).then_some("{}");
    run(command, placeholder, &found, call)
}

/// A glob that covers the names which fd looks for.
fn fd_name(options: &Options) -> String {
    let pattern = options.operands.first().and_then(|word| word.known()).unwrap_or_default();
    let is_plain = |text: &str| {
        !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || "_-".contains(it))
    };
    match options.values("e").collect::<Vec<_>>()[..] {
        [extension] if is_plain(&extension.text) => format!("*.{}", extension.text),
        _ if options.has("g") && is_plain(&pattern.replace(['*', '.'], "")) => pattern.to_owned(),
        _ if is_plain(pattern) => format!("*{pattern}*"),
        _ => "*".to_owned(),
    }
}

/// Always opaque, as a path with a blank in it becomes several.
pub fn xargs(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str =
        "0|null r|no-run-if-empty t|verbose n|max-args= P|max-procs= L= d|delimiter= I=";
    call.opaque_because("runs a command on what it is given");
    let (options, command) = Options::leading(arguments, FLAGS)?;
    let unknown = [Word::unknown()];
    let paths = match call.input {
        Input::Paths(paths) => &paths[..],
        _ => &unknown,
    };
    let placeholder = match options.value("I") {
        Some(word) => Some(word.known()?),
        // GNU parallel needs no flag for it.
        None => {
            command.iter().any(|word| word.is("{}")).then_some("{}").filter(|_| name == "parallel")
        }
    };
    call.is_certain = false;
    run(command, placeholder, paths, call)
}

/// Reads a command that gets `paths` in place of its placeholder, or else at its end.
fn run(command: &[Word], placeholder: Option<&str>, paths: &[Word], call: &mut Call) -> Option<()> {
    let (name, given) = command.split_first()?;
    if given.iter().any(|word| word.text.contains(' ')) && given.iter().any(|it| it.is("-c")) {
        for path in paths.iter().take(PATTERNS_MAX) {
            run_script(command, placeholder, path, call)?;
        }
        return Some(());
    }
    let mut arguments = Vec::new();
    for word in given {
        match placeholder.filter(|placeholder| word.text.contains(placeholder)) {
            Some(placeholder) if word.is(placeholder) => arguments.extend_from_slice(paths),
            Some(_) => arguments.push(Word::unknown()),
            None => arguments.push(word.clone()),
        }
        (arguments.len() <= super::ARGUMENTS_MAX).then_some(())?;
    }
    if placeholder.is_none() {
        arguments.extend_from_slice(paths);
    }
    call.run(Code::Command([vec![name.clone()], arguments].concat()), Machine::This);
    Some(())
}

/// Reads a command that hands one of the paths to a script, as an argument or within its text.
fn run_script(
    command: &[Word],
    placeholder: Option<&str>,
    path: &Word,
    call: &mut Call,
) -> Option<()> {
    let path = Word { is_match: path.is_glob, ..path.clone() };
    let fill = |word: &Word| match (placeholder, word.as_script()) {
        (Some(placeholder), _) if word.is(placeholder) => path.clone(),
        (Some(placeholder), Some(script)) if script.contains(placeholder) => {
            let variable = format!("\"${FOUND_VARIABLE}\"");
            let spellings = [format!("'{placeholder}'"), format!("\"{placeholder}\"")];
            let bare =
                spellings.iter().fold(script.to_owned(), |it, old| it.replace(old, placeholder));
            Word { with_gaps: Some(bare.replace(placeholder, &variable).into()), ..Word::unknown() }
        }
        _ => word.clone(),
    };
    let mut words: Vec<Word> = command.iter().map(fill).collect();
    if placeholder.is_none() {
        words.push(path.clone());
    }
    call.scope.assign(FOUND_VARIABLE, path, true).then_some(())?;
    call.run(Code::Command(words), Machine::This);
    Some(())
}

/// Patterns for the paths that a program prints, where its arguments say.
pub fn printed_paths(name: &str, arguments: &[Word], input: &Input) -> Vec<Word> {
    let is_flag = |word: &Word| word.text.starts_with('-');
    match (name, input) {
        _ if arguments.len() > super::ARGUMENTS_MAX => Vec::new(),
        ("find", _) => Search::parse(arguments).found(),
        ("git", _) if matches!(arguments, [first, rest @ ..] if first.is("ls-files") && rest.iter().all(is_flag)) =>
        {
            vec![Word::glob("**/*")]
        }
        ("ls", _) if arguments.iter().all(is_flag) => {
            vec![Word { is_glob: true, ..Word::literal("*") }]
        }
        // Of a folder, it prints names without their path.
        ("ls", _) => arguments.iter().filter(|it| it.is_glob && !is_flag(it)).cloned().collect(),
        ("grep" | "head" | "tail" | "sort" | "uniq", Input::Paths(paths)) => paths.clone(),
        _ => Vec::new(),
    }
}
