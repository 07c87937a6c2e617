//! What the standard libraries of Python and Node do to files.

use std::rc::Rc;

use deedbook_proto::v1::Verb::{self, Create, Delete, Read, Update};

use super::value::{Value, concatenate, join_paths};
use crate::touch::shell::{
    call::{Call, Code, Machine},
    dialect::Dialect,
    programs::{
        databases,
        http::Request,
        sql::{self, Engine},
    },
    word::{Word, fits, is_among},
};

/// Importing these runs nothing of note.
pub const MODULES: &str = "os os.path sys json re math time datetime collections itertools \
    functools string textwrap pprint csv base64 hashlib random uuid statistics typing shutil \
    pathlib glob subprocess tomllib platform fs path child_process util crypto";

/// These are plain data, or streams that are open already.
pub const DATA: &str = "sys.stdin sys.stdout sys.stderr sys.argv sys.version os.environ os.sep \
    process.stdin process.stdout process.stderr process.argv process.version";

/// These touch nothing.
const PURE: &str = "print len int float bool dict set tuple range enumerate zip sum min max abs \
    round repr isinstance any all ord chr hex format Exception ValueError json.* re.* math.* time.* \
    datetime.* datetime.datetime.* datetime.date.* collections.* itertools.* string.* textwrap.* pprint.* csv.* base64.* hashlib.* \
    random.* uuid.* statistics.* tomllib.* platform.* \
    os.getenv os.path.exists os.path.is* os.path.basename os.path.dirname os.path.splitext \
    pathlib.Path.exists pathlib.Path.is_* console.* JSON.* Math.* Object.keys Object.values \
    Object.entries Array.* Number parseInt parseFloat Date* Set Map RegExp Error Buffer.* \
    crypto.* fs.exists path.basename path.dirname \
    path.extname";

#[derive(Clone, Copy)]
enum Work {
    /// It does this to its first argument.
    Use(Verb),
    RemoveFile,
    RemoveTree,
    /// It takes a folder only if its options say so.
    Remove,
    /// It does this to its first argument, and writes its second.
    Transfer(Verb),
    Open,
    /// It opens a database in a file, which may then change.
    Database,
    Shell,
    /// It runs a program, with a list of arguments or through a shell.
    Spawn,
    Enter,
    Exit,
    Request,
    Evaluate,
}

/// A method of a path has the path for its first argument. Node's names are without `Sync`.
const FUNCTIONS: &[(&str, Work)] = &[
    ("os.remove os.unlink pathlib.Path.unlink fs.unlink", Work::RemoveFile),
    ("shutil.rmtree fs.remove fs.emptyDir rimraf.sync rimraf.rimraf", Work::RemoveTree),
    ("fs.rm fs.rmdir", Work::Remove),
    ("os.rmdir pathlib.Path.rmdir", Work::Use(Delete)),
    ("os.mkdir os.makedirs pathlib.Path.mkdir pathlib.Path.touch fs.mkdir", Work::Use(Create)),
    ("os.chmod os.truncate pathlib.Path.chmod fs.chmod fs.truncate", Work::Use(Update)),
    ("pathlib.Path.write_text pathlib.Path.write_bytes", Work::Use(Update)),
    ("fs.writeFile fs.appendFile fs.createWriteStream", Work::Use(Update)),
    ("pathlib.Path.read_text pathlib.Path.read_bytes pathlib.Path.stat", Work::Use(Read)),
    ("os.stat os.listdir os.walk os.path.getsize os.path.getmtime", Work::Use(Read)),
    ("fs.readFile fs.readdir fs.stat fs.lstat fs.createReadStream", Work::Use(Read)),
    ("os.rename os.replace shutil.move fs.rename", Work::Transfer(Delete)),
    ("pathlib.Path.rename pathlib.Path.replace", Work::Transfer(Delete)),
    (
        "shutil.copy shutil.copy2 shutil.copyfile shutil.copytree fs.copyFile fs.cp",
        Work::Transfer(Read),
    ),
    ("open pathlib.Path.open fs.open", Work::Open),
    ("sqlite3.connect", Work::Database),
    ("os.system os.popen subprocess.getoutput child_process.exec", Work::Shell),
    ("subprocess.run subprocess.call subprocess.check_call subprocess.check_output", Work::Spawn),
    ("subprocess.Popen child_process.spawn child_process.execFile", Work::Spawn),
    ("os.chdir process.chdir", Work::Enter),
    ("exit quit sys.exit process.exit", Work::Exit),
    (
        "urllib.request.urlopen requests.get requests.post requests.put requests.delete fetch",
        Work::Request,
    ),
    ("exec eval", Work::Evaluate),
];

/// The arguments of a call. Those of an object literal count as named.
#[derive(Default)]
pub struct Arguments {
    pub listed: Vec<Value>,
    pub named: Vec<(String, Value)>,
}

impl Arguments {
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.listed.iter().chain(self.named.iter().map(|(_, value)| value))
    }

    fn word(&self, position: usize) -> Word {
        self.listed.get(position).map_or_else(Word::unknown, Value::word)
    }

    fn named(&self, names: &str) -> Option<&Value> {
        let fields = self.listed.iter().flat_map(|value| match value {
            Value::Fields(fields) => &fields[..],
            _ => &[],
        });
        let mut all = self.named.iter().chain(fields);
        all.find(|(name, _)| is_among(name, names)).map(|(_, value)| value)
    }
}

pub fn is_pure(name: &str) -> bool {
    // A module also holds those that it imports, as in `uuid.os.remove`.
    let is_direct = |pattern: &str| name.matches('.').count() == pattern.matches('.').count();
    PURE.split_ascii_whitespace().any(|pattern| fits(name, pattern) && is_direct(pattern))
}

/// The one name of a module of Node that has several.
pub fn module(name: &str) -> String {
    let name = name.strip_prefix("node:").unwrap_or(name);
    if is_among(name, "fs/promises fs-extra") { "fs".into() } else { name.into() }
}

/// Lists what a function does, and returns its result. `None` if it is not known.
pub fn apply(name: &str, arguments: &Arguments, call: &mut Call) -> Option<Value> {
    if let Some(value) = compute(name, arguments, call) {
        return Some(value);
    }
    let plain = name.strip_suffix("Sync").unwrap_or(name);
    if is_pure(plain) {
        return Some(Value::made_of(arguments.values()));
    }
    let (_, work) = FUNCTIONS.iter().find(|(names, _)| is_among(plain, names))?;
    // An error may go to a callback, or be ignored.
    let is_checked = !name.starts_with("fs.") || name.ends_with("Sync");
    let was_certain = call.is_certain;
    call.is_certain &= is_checked && arguments.named("ignore_errors").is_none();
    let result = run(*work, plain, arguments, call);
    call.is_certain = was_certain && !matches!(work, Work::Exit);
    call.is_shallow = false;
    result?;
    // The new name of a path is a path again.
    Some(if plain.starts_with("pathlib.Path.re") && !plain.contains("read") {
        Value::Unknown
    } else {
        Value::Data
    })
}

/// The functions that make paths.
fn compute(name: &str, arguments: &Arguments, call: &mut Call) -> Option<Value> {
    let words = || arguments.listed.iter().map(Value::word);
    let home = Word { is_home: true, ..Word::literal("~") };
    let expanded = || {
        let word = arguments.word(0);
        Word { is_home: word.is_home || word.text == "~" || word.text.starts_with("~/"), ..word }
    };
    let below = |pattern: Word| {
        let pattern =
            Word { is_glob: true, is_match: true, ..join_paths([arguments.word(0), pattern]) };
        Value::Each(Rc::new(Value::Path(pattern)))
    };
    Some(match name {
        "pathlib.Path" | "pathlib.Path.joinpath" => Value::Path(join_paths(words())),
        "pathlib.Path.resolve" | "pathlib.Path.absolute" => Value::Path(arguments.word(0)),
        "pathlib.Path.home" => Value::Path(home),
        "pathlib.Path.cwd" => Value::Path(call.scope.working_directory()),
        "pathlib.Path.expanduser" => Value::Path(expanded()),
        "pathlib.Path.iterdir" => below(Word::glob("*")),
        "pathlib.Path.glob" => below(arguments.word(1)),
        "pathlib.Path.rglob" => below(join_paths([Word::glob("**"), arguments.word(1)])),
        "glob.glob" | "glob.iglob" if arguments.named("root_dir").is_none() => {
            Value::Each(Rc::new(Value::Text(Word { is_glob: true, ..arguments.word(0) })))
        }
        "os.path.join" | "path.resolve" => Value::Text(join_paths(words())),
        "path.join" => {
            let join = |whole, next| concatenate(&concatenate(&whole, &Word::literal("/")), &next);
            Value::Text(words().reduce(join)?)
        }
        "os.path.expanduser" => Value::Text(expanded()),
        "os.homedir" => Value::Text(home),
        "os.getcwd" | "process.cwd" => Value::Text(call.scope.working_directory()),
        "str" | "String" | "os.path.abspath" => Value::Text(arguments.word(0)),
        "list" | "sorted" | "reversed" => arguments.listed.first().cloned().unwrap_or(Value::Data),
        _ => return None,
    })
}

fn run(work: Work, name: &str, arguments: &Arguments, call: &mut Call) -> Option<()> {
    let first = arguments.word(0);
    match work {
        _ if arguments.named("dir_fd src_dir_fd dst_dir_fd opener").is_some() => return None,
        Work::Use(Read) if arguments.listed.is_empty() && name == "os.listdir" => call.here(Read),
        // Descriptor 0 is standard input.
        Work::Use(Read) if first.is("0") => {}
        Work::Use(verb) => {
            call.is_shallow = true;
            call.file(&first, verb);
        }
        Work::RemoveFile | Work::RemoveTree | Work::Remove => {
            call.is_shallow = match work {
                Work::Remove => {
                    arguments.named("recursive").is_none() && arguments.listed.len() < 2
                }
                _ => matches!(work, Work::RemoveFile),
            };
            call.remove(&first);
        }
        Work::Transfer(verb) => {
            call.file(&first, verb);
            call.tree(&arguments.word(1), Update);
        }
        Work::Open => {
            let mode = arguments.named("mode").or(arguments.listed.get(1)).map(Value::word);
            let writes = mode
                .is_some_and(|it| it.known().is_none_or(|it| it.contains(['w', 'a', 'x', '+'])));
            call.file(&first, if writes { Update } else { Read });
        }
        Work::Database => {
            call.perhaps(|call| call.files((!first.is(":memory:")).then_some(&first), Update));
            return None;
        }
        Work::Shell | Work::Spawn => spawn(work, arguments, call)?,
        Work::Enter if call.is_certain => call.scope.change_directory(&first),
        Work::Enter => {
            call.scope.change_directory(&first);
            call.scope.doubt_directory();
        }
        Work::Exit => call.scope.may_have_ended = true,
        Work::Request => {
            let method = name.strip_prefix("requests.").map(Word::literal);
            let method = method.or(arguments.named("method").map(Value::word));
            let method = method.as_ref().map_or(Some("GET"), Word::known);
            Request { command: name, url: &first, method, body: &[], checks_status: false }
                .list(call);
            return None;
        }
        Work::Evaluate => call.runs_unknown_code(),
    }
    Some(())
}

fn spawn(work: Work, arguments: &Arguments, call: &mut Call) -> Option<()> {
    let words = |items: &[Value]| items.iter().map(Value::word).collect::<Vec<_>>();
    let code = match &arguments.listed[..] {
        [Value::Text(text), ..]
            if matches!(work, Work::Shell) || arguments.named("shell") == Some(&Value::True) =>
        {
            Code::Source(Dialect::Bash, text.known()?.into())
        }
        [Value::List(items), ..] => Code::Command(words(items)),
        [Value::Text(program), Value::List(items), ..] => {
            Code::Command([vec![program.clone()], words(items)].concat())
        }
        _ => return None,
    };
    let outer = call.scope.clone();
    if let Some(directory) = arguments.named("cwd") {
        call.scope.change_directory(&directory.word());
    }
    // Its status is often not looked at.
    call.perhaps(|call| call.run(code, Machine::This));
    call.scope = outer;
    arguments.named("env input executable").is_none().then_some(())
}

/// A method that is not known may be a database's `execute`, whose losses must not be hidden.
pub fn note_sql(method: &str, arguments: &Arguments, call: &mut Call) {
    if let Some(text) = arguments.word(0).known()
        && is_among(method, "execute executescript exec query run")
    {
        let mut effects = sql::read(text, Engine::Postgres, None);
        effects.uses.retain(|used| used.loss.is_some());
        call.perhaps(|call| databases::list(&effects, call, |_| None));
    }
}
