//! What each known program does with its arguments.
//!
//! Most programs are described in `tables/`. Those whose arguments need more have a reader here. A
//! reader returns `None` where it cannot go on. That makes the reading opaque, and keeps what was
//! listed before.

mod code;
mod databases;
mod docker;
mod files;
mod find;
mod gh;
mod git;
mod http;
mod kubectl;
mod psql;
mod remote;
mod search;
mod sed;
mod sql;
mod table;
mod variables;
mod windows;

#[cfg(test)]
pub use self::table::examples;
pub use self::{
    code::read as read_code,
    git::{MOVES_BRANCH, aliased_script, is_git_command},
    table::launch,
    variables::check_variables,
    windows::{builtin as windows_builtin, script as windows_script},
};
use super::{
    call::{Call, Input},
    word::{Knowledge, Word, is_among},
};

/// Some readers pair each argument with the others.
const ARGUMENTS_MAX: usize = 1 << 10;

/// These touch nothing, whatever their arguments.
const INERT: &str = "echo printf pwd true false : test [ sleep seq which type whoami id uname \
    printenv basename dirname tr yes expr nproc ps pgrep free uptime df lsof netstat locale tty \
    whereis groups arch sw_vers clear bc";

/// The ends of the folders in which projects keep the tools that the tables know.
const TOOL_FOLDERS: [&str; 4] = ["node_modules/.bin", "venv/bin", "vendor/bin", "go/bin"];
/// Scripts that a framework puts in a project under these names.
const PROJECT_SCRIPTS: &str = "gradlew mvnw manage.py rails rake rspec artisan";

type Reader = fn(&str, &[Word], &mut Call) -> Option<()>;

fn reader(name: &str) -> Option<Reader> {
    Some(match name {
        "cp" | "mv" | "ln" => files::transfer,
        "chmod" | "chown" | "chgrp" => files::change_attributes,
        "date" => files::date,
        "dd" => files::dd,
        "tar" => files::tar,
        "grep" | "egrep" | "fgrep" | "rg" => search::grep,
        "awk" | "gawk" | "mawk" => search::awk,
        "jq" => search::jq,
        "find" => find::find,
        "fd" | "fdfind" => find::fd,
        "xargs" | "parallel" => find::xargs,
        "sed" => sed::read,
        "git" => git::read,
        "gh" => gh::read,
        "curl" => http::curl,
        "wget" => http::wget,
        "rsync" | "scp" => remote::copy,
        "ssh" => remote::ssh,
        "kubectl" | "oc" => kubectl::read,
        "psql" | "dropdb" | "createdb" => psql::read,
        "mysql" | "mariadb" | "mysqladmin" => databases::mysql,
        "sqlite3" => databases::sqlite,
        "redis-cli" | "valkey-cli" => databases::redis,
        "mongosh" | "mongo" => databases::mongo,
        "docker" | "podman" | "docker-compose" => docker::read,
        "cmd" | "powershell" | "pwsh" => windows::shell,
        "node" | "nodejs" => code::node,
        "perl" | "php" | "ruby" | "fish" => code::other,
        _ if is_python(name) => code::python,
        _ if files::is_simple(name) => files::simple,
        _ if table::knows(name) => table::read,
        _ => return None,
    })
}

/// Whether anything is known of what a program does.
pub fn knows(name: &str) -> bool {
    is_among(name, INERT) || reader(name).is_some()
}

pub fn read(name: &str, arguments: &[Word], call: &mut Call) {
    if is_among(name, INERT) {
        return;
    }
    let Some(reader) = reader(name) else {
        return call.opaque_because("is not a known program");
    };
    if arguments.len() > ARGUMENTS_MAX {
        return call.reading.past_limit();
    }
    if matches!(arguments, [only] if only.is("--version") || only.is("--help")) {
        return;
    }
    // Such a word may bring flags and operands of its own.
    call.opaque_if(arguments.iter().any(|word| word.knowledge == Knowledge::Nothing));
    if reader(name, arguments, call).is_none() {
        call.opaque_because("is used in a way that is not known");
    }
}

/// `python`, `python3.13` or `py`.
fn is_python(name: &str) -> bool {
    is_among(name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.'), "python py")
}

/// A program's name without `.exe`, or the version that a launcher takes.
pub fn plain_name(name: &str) -> &str {
    let name = name.rsplit_once('@').map_or(name, |(name, _)| name);
    [".exe", ".cmd"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
}

/// Whether a program that is run by its path is the tool that its name says.
pub fn is_installed_in_project(folder: &str, name: &str) -> bool {
    is_among(name, PROJECT_SCRIPTS) || TOOL_FOLDERS.iter().any(|end| folder.ends_with(end))
}

/// What a program prints, as far as its arguments say.
pub fn printed(name: &str, arguments: &[Word], input: &Input) -> Input {
    let is_plain = |word: &Word| {
        word.known().is_some_and(|text| !text.starts_with('-') && !text.contains('\\'))
            && !word.is_glob
            && !word.is_home
    };
    match (name, arguments, input) {
        ("echo", _, _) if arguments.iter().all(is_plain) => {
            let texts: Vec<&str> = arguments.iter().map(|word| &word.text[..]).collect();
            Input::Text(texts.join(" ") + "\n")
        }
        ("cat", [], Input::Text(text)) => Input::Text(text.clone()),
        _ => match find::printed_paths(name, arguments, input) {
            paths if paths.is_empty() => Input::Unknown,
            paths => Input::Paths(paths),
        },
    }
}
