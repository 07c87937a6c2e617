//! PowerShell's cmdlets, and the methods of .NET that scripts often call.

use deedbook_proto::v1::Verb::{self, Create, Delete, Read, Update};

use super::{beside, cmd, path};
use crate::touch::shell::{
    call::{Call, Code, Input, Machine},
    dialect::Dialect,
    programs::{files::inside, http::Request},
    reading::LossKind,
    syntax::LIST_MARK,
    word::{Knowledge, Word, is_among},
};

/// These touch nothing, and print something else than they are given.
const INERT: &str = "write-host write-error write-warning write-verbose out-null out-string \
    out-host format-table ft format-list fl measure-object measure get-location pwd gl get-date \
    get-command gcm get-process ps start-sleep sleep convertto-json convertfrom-json split-path \
    test-path clear-host cls break continue .trim .trimend .trimstart .split .tostring .tolower \
    .toupper .contains .startswith .endswith .substring [io.path]::combine";
/// These print some of what they are given.
const FILTERS: &str = "where-object where ? sort-object sort select-object select";
/// Parameters of every cmdlet. They are declared as `Options` declares flags.
const COMMON: &str = "whatif|wi confirm|cf erroraction|ea= warningaction|wa= verbose|vb \
    debug|db errorvariable|ev= warningvariable|wv= informationaction|infa= outvariable|ov= \
    progressaction|proga= informationvariable|iv= outbuffer|ob= pipelinevariable|pv=";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Work {
    /// It does this to each path.
    Use(Verb),
    Remove,
    Move,
    Copy,
    Rename,
    New,
    List,
    Enter,
    Request,
    Evaluate,
    Join,
    Erase,
}

struct Cmdlet {
    names: &'static str,
    work: Work,
    /// The parameters that arguments without a name go to, in order.
    positions: &'static str,
    parameters: &'static str,
}

const fn cmdlet(
    names: &'static str,
    work: Work,
    positions: &'static str,
    parameters: &'static str,
) -> Cmdlet {
    Cmdlet { names, work, positions, parameters }
}

const TRANSFER: &str = "destination= recurse force passthru container";
const CONTENT: &str = "value= encoding= force nonewline append noclobber|nooverwrite width= \
    passthru asbytestream inputobject=";
const CMDLETS: &[Cmdlet] = &[
    cmdlet(
        "remove-item rm ri del erase rd rmdir",
        Work::Remove,
        "path",
        "recurse force filter= include= exclude=",
    ),
    cmdlet("[io.file]::delete [io.directory]::delete", Work::Remove, "path recurse", ""),
    cmdlet("move-item mv mi move", Work::Move, "path destination", TRANSFER),
    cmdlet("copy-item cp cpi copy", Work::Copy, "path destination", TRANSFER),
    cmdlet("rename-item ren rni", Work::Rename, "path newname", "newname= force passthru"),
    cmdlet("new-item ni mkdir md", Work::New, "path", "itemtype|type= name= value|target= force"),
    cmdlet(
        "set-content add-content ac clear-content clc",
        Work::Use(Update),
        "path value",
        CONTENT,
    ),
    cmdlet(
        "out-file tee-object tee [io.file]::writealltext",
        Work::Use(Update),
        "path value",
        CONTENT,
    ),
    cmdlet(
        "get-content gc cat type get-item gi get-filehash [io.file]::readalltext",
        Work::Use(Read),
        "path",
        "raw tail|last= totalcount|head|first= encoding= force algorithm= readcount= \
         delimiter= asbytestream",
    ),
    cmdlet(
        "select-string sls",
        Work::Use(Read),
        "pattern path",
        "pattern= simplematch casesensitive context= quiet list notmatch allmatches raw \
         encoding= include= exclude=",
    ),
    cmdlet(
        "get-childitem gci ls dir",
        Work::List,
        "path filter",
        "filter= include= exclude= recurse|s force file|af directory|ad name depth= attributes= \
         hidden|ah|h readonly|ar system|as followsymlink",
    ),
    cmdlet("set-location cd sl chdir push-location pushd", Work::Enter, "path", ""),
    cmdlet(
        "invoke-webrequest iwr invoke-restmethod irm .downloadstring .downloadfile",
        Work::Request,
        "uri outfile",
        "uri= method|custommethod|cm= body|form= infile= outfile= headers= contenttype= useragent= \
         usebasicparsing|useb timeoutsec|connectiontimeoutseconds= skipcertificatecheck token= \
         authentication= credential= maximumredirection=",
    ),
    cmdlet("invoke-expression iex", Work::Evaluate, "command", "command="),
    cmdlet(
        "join-path",
        Work::Join,
        "path childpath additionalchildpath",
        "childpath= additionalchildpath=",
    ),
    cmdlet("format-volume clear-disk", Work::Erase, "", ""),
];

/// A cmdlet's arguments, each under its parameter's first name.
#[derive(Default)]
struct Bound {
    values: Vec<(&'static str, Word)>,
    has_undeclared: bool,
}

impl Bound {
    fn new(cmdlet: &Cmdlet, arguments: &[Word]) -> Self {
        let mut bound = Self::default();
        let mut unnamed: Vec<Vec<Word>> = Vec::new();
        let mut rest = arguments;
        while let Some((word, after)) = rest.split_first() {
            bound.has_undeclared |= word.knowledge == Knowledge::Nothing;
            let Some(spelling) = word.text.strip_prefix('-') else {
                unnamed.push(take_list(&mut rest));
                continue;
            };
            rest = after;
            let (spelling, attached) = match spelling.split_once(':') {
                Some((spelling, _)) => (spelling, Some(word.after(spelling.len() + 2))),
                None => (spelling, None),
            };
            let values = match (parameter(cmdlet, &spelling.to_ascii_lowercase()), attached) {
                (None, _) => {
                    bound.has_undeclared = true;
                    continue;
                }
                (Some((name, _)), Some(value)) => (name, vec![value]),
                (Some((name, true)), None) => (name, take_list(&mut rest)),
                (Some((name, false)), None) => (name, vec![Word::literal("true")]),
            };
            bound.add(values.0, values.1);
        }
        let open: Vec<_> =
            cmdlet.positions.split(' ').filter(|name| bound.value(name).is_none()).collect();
        bound.has_undeclared |= unnamed.len() > open.len();
        for (name, values) in open.into_iter().zip(unnamed) {
            bound.add(name, values);
        }
        bound
    }

    fn add(&mut self, name: &'static str, values: Vec<Word>) {
        self.values.extend(values.into_iter().map(|value| (name, value)));
    }

    fn all(&self, names: &'static str) -> impl Iterator<Item = &Word> {
        self.values.iter().filter(move |(name, _)| is_among(name, names)).map(|(_, value)| value)
    }

    fn value(&self, name: &'static str) -> Option<&Word> {
        self.all(name).next()
    }

    fn is_on(&self, name: &'static str) -> bool {
        self.value(name).is_some_and(|value| !value.is("false"))
    }
}

/// Takes `a, b, c` from the front.
fn take_list(rest: &mut &[Word]) -> Vec<Word> {
    let mut list = Vec::new();
    while let Some((word, after)) = rest.split_first() {
        list.push(word.clone());
        *rest = after;
        match after.split_first() {
            Some((mark, after)) if mark.is(LIST_MARK) => *rest = after,
            _ => break,
        }
    }
    list
}

/// The parameter that a spelling is, or else is the start of, and whether it takes a value.
fn parameter(cmdlet: &Cmdlet, spelling: &str) -> Option<(&'static str, bool)> {
    let entries = || {
        let declared = ["path|literalpath|lp|pspath|filepath=", cmdlet.parameters, COMMON];
        declared.into_iter().flat_map(str::split_ascii_whitespace)
    };
    let names = |entry: &'static str| entry.trim_end_matches('=').split('|');
    let entry = entries()
        .find(|entry| names(entry).any(|name| name == spelling))
        .or_else(|| entries().find(|entry| names(entry).any(|name| name.starts_with(spelling))))?;
    Some((names(entry).next()?, entry.ends_with('=')))
}

/// What the command prints. `None` if it is no cmdlet that is known.
pub fn read(call: &mut Call) -> Option<Input> {
    match (call.program, call.arguments, call.input) {
        ("echo" | "write-output" | "write", [only], _) if only.known().is_some() => {
            return Some(Input::Text(only.text.clone()));
        }
        ("echo" | "write-output" | "write", ..) => {}
        ("exit" | "return" | "throw", ..) => call.scope.may_have_ended = true,
        ("pop-location" | "popd", ..) => call.scope.pop_directory(),
        ("foreach-object" | "foreach" | "%" | ".", ..) => {
            call.opaque_because("runs code that may change the folder or a variable");
            call.scope.forget_variables();
        }
        ("robocopy" | "xcopy", ..) => _ = cmd::read(call),
        (name, _, Input::Paths(paths)) if is_among(name, FILTERS) => {
            return Some(Input::Paths(paths.clone()));
        }
        (name, ..) if is_among(name, INERT) || is_among(name, FILTERS) => {}
        (name, ..) => {
            let cmdlet = CMDLETS.iter().find(|cmdlet| is_among(name, cmdlet.names))?;
            let printed = run(cmdlet, call);
            if printed.is_none() {
                call.opaque_because("is used in a way that is not known");
            }
            return Some(printed.unwrap_or_default());
        }
    }
    Some(Input::Unknown)
}

fn run(cmdlet: &Cmdlet, call: &mut Call) -> Option<Input> {
    let bound = Bound::new(cmdlet, call.arguments);
    if bound.value("whatif").is_some_and(|value| value.is("true")) {
        return Some(Input::Unknown);
    }
    if bound.has_undeclared {
        call.opaque_because("has a parameter that is not known");
    }
    let stops = bound.all("erroraction").all(|action| action.text.eq_ignore_ascii_case("stop"));
    call.is_certain &= stops && !bound.is_on("confirm") && !bound.is_on("whatif");
    let mut paths: Vec<Word> = bound.all("path").map(|word| path(call, word)).collect();
    let takes_piped = matches!(cmdlet.work, Work::Remove | Work::Move | Work::Copy | Work::Rename);
    if paths.is_empty() && takes_piped {
        call.is_certain = false;
        paths = match call.input {
            Input::Paths(piped) => piped.clone(),
            _ => vec![Word::unknown()],
        };
    }
    match cmdlet.work {
        Work::Use(verb) => call.files(&paths, verb),
        Work::Remove => {
            call.is_shallow = !bound.is_on("recurse");
            call.is_certain &= bound.value("filter include exclude").is_none();
            let is_narrowed = bound.value("filter include").is_some() && bound.is_on("recurse");
            for path in if is_narrowed { found(&paths, &bound) } else { paths } {
                call.remove(&path);
            }
        }
        Work::Move | Work::Copy => {
            let target = path(call, bound.value("destination").unwrap_or(&Word::literal(".")));
            for source in &paths {
                call.file(source, if cmdlet.work == Work::Move { Delete } else { Read });
                let is_folder = target.text.ends_with('/') || target.is(".");
                call.tree(
                    &if is_folder { inside(&target, source) } else { target.clone() },
                    Update,
                );
            }
        }
        Work::Rename => {
            call.file(paths.first()?, Delete);
            call.tree(&beside(paths.first()?, bound.value("newname")?), Create);
        }
        Work::New => {
            let is_folder = is_among(call.program, "mkdir md")
                || bound.all("itemtype").any(|it| it.text.starts_with(['d', 'D']));
            let verb = if bound.is_on("force") && !is_folder { Update } else { Create };
            match bound.value("name") {
                Some(name) => {
                    call.file(&inside(paths.first().unwrap_or(&Word::literal(".")), name), verb)
                }
                None => call.files(&paths, verb),
            }
        }
        Work::List => {
            if paths.is_empty() {
                paths.push(Word::literal("."));
            }
            call.files(&paths, Read);
            return Some(Input::Paths(found(&paths, &bound)));
        }
        Work::Enter => {
            if call.program.starts_with("push") {
                call.scope.push_directory();
            }
            call.scope.change_directory(paths.first().unwrap_or(&Word::unknown()));
        }
        Work::Request => request(&bound, call)?,
        Work::Evaluate => match (bound.value("command").and_then(Word::known), call.input) {
            (Some(text), _) => {
                call.run(Code::Source(Dialect::PowerShell, text.into()), Machine::This)
            }
            (None, Input::Text(text)) => {
                call.run(Code::Source(Dialect::PowerShell, text.clone()), Machine::This);
            }
            _ => call.runs_unknown_code(),
        },
        Work::Join => {
            bound.value("childpath")?;
            let parts = ["path", "childpath", "additionalchildpath"].map(|name| bound.all(name));
            let texts: Option<Vec<&str>> = parts.into_iter().flatten().map(Word::known).collect();
            let texts = texts.filter(|_| paths.len() == 1 && !bound.has_undeclared);
            return Some(texts.map_or(Input::Unknown, |texts| Input::Text(texts.join("/"))));
        }
        Work::Erase => {
            call.lose(LossKind::Disk, call.program, None);
            call.opaque_because("erases a drive");
        }
    }
    Some(Input::Unknown)
}

/// Patterns that cover what `-Recurse`, `-Filter` and `-Include` find in these paths.
fn found(paths: &[Word], bound: &Bound) -> Vec<Word> {
    let any = [Word::glob("*")];
    let names: Vec<&Word> = bound.all("filter include").collect();
    let names = if names.is_empty() { any.iter().collect() } else { names };
    let is_deep = bound.is_on("recurse") || bound.value("depth").is_some();
    let mut found = Vec::new();
    for start in paths.iter().take(16) {
        if start.is_glob && !is_deep {
            found.push(start.clone());
            continue;
        }
        // With `-Recurse`, a wildcard at the end is looked for in every folder.
        let folder = if start.is_glob { beside(start, &Word::literal(".")) } else { start.clone() };
        let folder = if is_deep { inside(&folder, &Word::glob("**")) } else { folder };
        if start.is_glob && bound.value("filter include").is_none() {
            found.push(inside(&folder, start));
        } else {
            let glob = |name: &Word| Word { is_glob: true, ..name.clone() };
            found.extend(names.iter().take(16).map(|name| inside(&folder, &glob(name))));
        }
    }
    found
}

fn request(bound: &Bound, call: &mut Call) -> Option<()> {
    for file in bound.all("infile") {
        call.file(&path(call, file), Read);
    }
    let method = bound.value("method").map_or(Some("GET"), Word::known);
    let body: Vec<&Word> = bound.all("body").collect();
    let url = bound.value("uri")?;
    Request { command: call.program, url, method, body: &body, checks_status: true }.list(call);
    for file in bound.all("outfile") {
        call.file(&path(call, file), Update);
    }
    Some(())
}
