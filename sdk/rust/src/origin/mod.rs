//! Who works on this machine, what it is called, and which checkout a folder is in.

mod checkout;

use std::{env, fs, process::Command};

pub use self::checkout::Checkout;

/// The label in which a run's record names its machine.
pub(crate) const MACHINE_LABEL: &str = "machine";
/// A longer name is cut, so that no file on the machine can make a record too large.
const NAME_BYTES_MAX: usize = 1024;

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn host_name() -> Option<String> {
    let name = match fs::read_to_string("/proc/sys/kernel/hostname") {
        Ok(name) => name,
        Err(_) => String::from_utf8(Command::new("/bin/hostname").output().ok()?.stdout).ok()?,
    };
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}

/// Cuts a name to the length that a run's record takes.
pub fn fitted(mut name: String) -> String {
    name.truncate(name.floor_char_boundary(NAME_BYTES_MAX));
    name
}

/// Names the person that this process works for. The user's own address comes before a repository's,
/// so that one person has one name.
pub fn person(checkout: Option<&Checkout>) -> Option<String> {
    variable("DEEDBOOK_PERSON")
        .or_else(checkout::users_email)
        .or_else(|| checkout?.email())
        .or_else(|| variable("USER"))
        .or_else(|| variable("LOGNAME"))
}

/// Names this machine.
pub fn machine() -> Option<String> {
    variable("DEEDBOOK_MACHINE").or_else(host_name)
}
