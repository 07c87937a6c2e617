//! One line for a step.

use deedbook_proto::v1::{Details, Step};

use crate::resource;

/// The script, the quoted argument vector, or the tool with what it names.
pub(crate) fn describe(step: &Step, details: &Details) -> String {
    if !step.script.is_empty() {
        return step.script.clone();
    }
    if !step.argv.is_empty() {
        let quoted = step.argv.iter().map(|word| match shlex::try_quote(word) {
            // shlex also quotes `=`, `,` and `%`, which no shell treats specially in an argument.
            Ok(_) if !word.is_empty() && word.bytes().all(is_plain) => word.clone(),
            Ok(quoted) => quoted.into_owned(),
            Err(_) => format!("{word:?}"),
        });
        return quoted.collect::<Vec<_>>().join(" ");
    }
    let subject = match (&details.note[..], &details.resources[..]) {
        ("", [only]) => {
            resource::display(&resource::normalise(&only.uri, &details.cwd)).into_owned()
        }
        ("", _) => step.arguments.clone(),
        (note, _) => note.to_owned(),
    };
    format!("{} {subject}", step.tool).trim().to_owned()
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_./:=,%@+".contains(&byte)
}
