//! What each known program does with its arguments.
//!
//! A reader returns `None` where it cannot go on. That makes the reading opaque, and keeps what
//! was listed before.

mod docker;
mod files;
mod find;
mod git;
mod http;
mod kubectl;
mod psql;
mod search;
mod sed;
mod sql;

pub use find::printed_paths;

use super::{
    call::Call,
    word::{Knowledge, Word},
};

/// Some readers pair each argument with the others.
const ARGUMENTS_MAX: usize = 1 << 10;

pub fn read(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let reader = match name {
        "echo" | "printf" | "pwd" | "true" | "false" | ":" | "test" | "[" | "sleep" | "seq"
        | "which" | "type" | "whoami" | "id" | "uname" | "printenv" | "basename" | "dirname"
        | "tr" | "yes" | "expr" | "nproc" | "ps" | "pgrep" | "free" | "uptime" | "df" => {
            return Some(());
        }
        "date" => {
            let only_shows = |word: &Word| word.text.starts_with('+') || word.is("-u");
            return arguments.iter().all(only_shows).then_some(());
        }
        "cp" | "mv" | "ln" => files::transfer,
        "chmod" | "chown" | "chgrp" => files::change_attributes,
        "dd" => files::dd,
        "tar" => files::tar,
        "grep" | "egrep" | "fgrep" | "rg" => search::grep,
        "find" => find::find,
        "xargs" => find::xargs,
        "jq" => search::jq,
        "sed" => sed::read,
        "git" => git::read,
        "curl" => http::curl,
        "wget" => http::wget,
        "kubectl" => kubectl::read,
        "psql" | "dropdb" | "createdb" => psql::read,
        "docker" => docker::read,
        _ => files::simple,
    };
    if arguments.len() > ARGUMENTS_MAX {
        return None;
    }
    // Such a word may bring flags and operands of its own.
    call.opaque_if(arguments.iter().any(|word| word.knowledge == Knowledge::Nothing));
    reader(name, arguments, call)
}
