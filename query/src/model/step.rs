//! Describing and comparing steps.

use deedbook_proto::v1::{Details, Step};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::touch::resource;

/// One way in which a command differs from the nearest step of the plan.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[non_exhaustive]
pub struct Difference {
    /// `command`, `cwd`, or `digest of NAME`.
    pub field: String,
    /// What the plan states, if anything.
    pub planned: Option<String>,
    /// What the command states, if anything.
    pub ran: Option<String>,
}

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

/// All that a step runs, in words that are the same only for the same thing.
pub(crate) fn whole(step: &Step) -> String {
    let argv = Step { argv: step.argv.clone(), ..Step::default() };
    let is_call = step.argv.is_empty() && step.script.is_empty();
    let call = if is_call { [&step.tool[..], &step.arguments] } else { [""; 2] };
    let argv = describe(&argv, &Details::default());
    let words = [&argv[..], &step.script].into_iter().chain(call);
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Text that is equal for two accounts of one command, wherever each says that it ran.
pub(crate) fn identity(step: &Step) -> String {
    shell_script(step).map_or_else(|| whole(step), str::to_owned)
}

/// The script of an argument vector that does nothing but hand it to a shell.
fn shell_script(step: &Step) -> Option<&str> {
    let [shell, flag, script] = &step.argv[..] else { return None };
    let in_folder = ["/bin/", "/usr/bin/"].iter().find_map(|folder| shell.strip_prefix(folder));
    let is_shell = matches!(in_folder.unwrap_or(shell), "sh" | "bash");
    (is_shell && flag == "-c" && step.script.is_empty()).then_some(script)
}

/// Whether `argv` is the way to run the step `script`.
fn runs_script(argv: &Step, script: &Step) -> bool {
    script.argv.is_empty()
        && !script.script.is_empty()
        && shell_script(argv) == Some(&script.script)
}

fn is_same_json(a: &str, b: &str) -> bool {
    let parse = |text| serde_json::from_str::<Value>(text).ok();
    a == b || parse(a).is_some_and(|a| Some(a) == parse(b))
}

/// Whether a command is the planned one, leaving its folder and digests aside.
pub(crate) fn is_same_command(ran: &Step, planned: &Step) -> bool {
    // A plan may give a shell command without the tool that carries it.
    let is_call = planned.argv.is_empty() && planned.script.is_empty();
    let is_open = |field: &str| field.is_empty() && !is_call;
    let is_same_text = ran.argv == planned.argv && ran.script == planned.script;
    (is_same_text || runs_script(ran, planned) || runs_script(planned, ran))
        && (is_open(&planned.tool) || ran.tool == planned.tool)
        && (is_open(&planned.arguments) || is_same_json(&ran.arguments, &planned.arguments))
}

fn is_in_place(ran: &Step, planned: &Step) -> bool {
    let normal = |step: &Step| resource::normalise(&step.cwd, "");
    planned.cwd.is_empty() || ran.cwd == planned.cwd || normal(ran) == normal(planned)
}

/// Whether a command is this step. A plan binds the folder and the digests only where it states them.
pub(crate) fn carries_out(ran: &Step, planned: &Step) -> bool {
    is_same_command(ran, planned)
        && is_in_place(ran, planned)
        && planned.digests.iter().all(|(name, digest)| ran.digests.get(name) == Some(digest))
}

/// The places in a plan that `ran` could take, in order.
pub(crate) fn places(ran: &Step, plan: &[Step]) -> Vec<usize> {
    (0..plan.len()).filter(|at| carries_out(ran, &plan[*at])).collect()
}

/// The step that `ran` was most likely meant to be.
pub(crate) fn nearest<'a>(steps: impl Iterator<Item = &'a Step>, ran: &Step) -> Option<&'a Step> {
    let own = whole(ran);
    steps.max_by_key(|planned| {
        let text = whole(planned);
        let shared = text.bytes().zip(own.bytes()).take_while(|(a, b)| a == b).count();
        let differences = differences(planned, ran);
        (is_same_command(ran, planned), shared, std::cmp::Reverse((differences.len(), differences)))
    })
}

pub(crate) fn differences(planned: &Step, ran: &Step) -> Vec<Difference> {
    let differ = |field: &str, planned: &str, ran: &str| {
        let [planned, ran] = around_difference([planned, ran]);
        Difference { field: field.to_owned(), planned, ran }
    };
    let mut differences = Vec::new();
    if !is_same_command(ran, planned) {
        let mut texts = [planned, ran].map(whole);
        if texts[0] == texts[1] {
            let form = |step: &Step| if step.argv.is_empty() { "script" } else { "argv" };
            texts = [planned, ran]
                .map(|it| format!("{} ({}) {} {}", whole(it), form(it), it.tool, it.arguments));
        }
        differences.push(differ("command", texts[0].trim_end(), texts[1].trim_end()));
    }
    if !is_in_place(ran, planned) {
        differences.push(differ("cwd", &planned.cwd, &ran.cwd));
    }
    for (name, digest) in &planned.digests {
        let own = ran.digests.get(name).map_or("", String::as_str);
        if own != digest {
            differences.push(differ(&format!("digest of {name}"), digest, own));
        }
    }
    differences
}

/// Long texts are cut to the stretch where they first part.
fn around_difference(texts: [&str; 2]) -> [Option<String>; 2] {
    const LEAD_BYTES: usize = 80;
    let shared = texts[0].bytes().zip(texts[1].bytes()).take_while(|(a, b)| a == b).count();
    let start =
        if shared > 2 * LEAD_BYTES { texts[0].floor_char_boundary(shared - LEAD_BYTES) } else { 0 };
    texts.map(|text| {
        let shown = format!("{}{}", if start > 0 { "…" } else { "" }, &text[start..]);
        (!text.is_empty()).then(|| crate::text::shorten(shown))
    })
}
