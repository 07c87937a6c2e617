//! Describing and comparing steps.

use std::collections::BTreeMap;

use deedbook_proto::{
    digests::{
        GUESSED_ENDING, IGNORED_ENDING, PARTIAL_FIELDS, REDACTED_ARGUMENTS, REDACTED_COMMAND,
        key_of_tag,
    },
    v1::{Details, Step},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::touch::{
    resource,
    shell::{Simple, simple_commands},
};

/// Stands for the digest of a file of which a command states none.
pub(crate) const NO_DIGEST: &str = "absent or unread";
const MARKER_START: &str = "[REDACTED:";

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

impl Difference {
    /// Whether it is of a digest that the command lacks, or that cannot be compared with the plan's
    /// tag. A tag in place of a plain digest can be: the ledger gives none for the planned content.
    pub(crate) fn is_of_unmeasured_file(&self) -> bool {
        let planned_key = self.planned.as_deref().and_then(key_of_tag);
        let is_comparable = |ran: &str| planned_key.is_none() || key_of_tag(ran) == planned_key;
        self.field.starts_with("digest") && !self.ran.as_deref().is_some_and(is_comparable)
    }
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

/// Whether the digest of this name is that of a file or a folder, and not of the command's words.
pub(crate) fn is_file(name: &str) -> bool {
    !is_hidden_value(name) && !PARTIAL_FIELDS.contains(&name)
}

/// The digests that a command must match. What git ignores may differ between checkouts.
fn bound(planned: &Step) -> impl Iterator<Item = (&String, &String)> {
    planned.digests.iter().filter(|(name, _)| !name.ends_with(IGNORED_ENDING))
}

fn is_hidden_value(name: &str) -> bool {
    name == REDACTED_COMMAND || name == REDACTED_ARGUMENTS
}

/// Whether a command is this step. A plan binds the folder and the digests only where it states them.
pub(crate) fn carries_out(ran: &Step, planned: &Step) -> bool {
    carries_out_with_any_files(ran, planned) && changed_files(ran, planned).is_empty()
}

/// As [`carries_out`], whatever the files hold.
pub(crate) fn carries_out_with_any_files(ran: &Step, planned: &Step) -> bool {
    let mut of_words = planned.digests.iter().filter(|(name, _)| !is_file(name));
    is_same_command(ran, planned)
        && is_in_place(ran, planned)
        && of_words.all(|(name, digest)| ran.digests.get(name) == Some(digest))
}

/// Whether a command would be this step, with any files, if the values that both hide were the same.
pub(crate) fn differs_only_in_hidden_values(ran: &Step, planned: &Step) -> bool {
    let mut visible = planned.clone();
    visible.digests.retain(|name, _| !(is_hidden_value(name) && ran.digests.contains_key(name)));
    carries_out_with_any_files(ran, &visible)
}

/// The files that `planned` binds and `ran` found otherwise, each with the digest that it found.
pub(crate) fn changed_files(ran: &Step, planned: &Step) -> BTreeMap<String, String> {
    let mut changed = BTreeMap::new();
    for (name, digest) in bound(planned).filter(|(name, _)| is_file(name)) {
        let found = match ran.digests.get(name) {
            None if name.ends_with(GUESSED_ENDING) || is_bare_operand(name, planned) => continue,
            found => found.map_or(NO_DIGEST, String::as_str),
        };
        if found != digest.as_str() {
            changed.insert(name.clone(), found.to_owned());
        }
    }
    changed
}

/// Whether a name is a plain argument such as the `api` of `restart api`, which only chance makes
/// the name of something in the proposer's folder.
fn is_bare_operand(name: &str, planned: &Step) -> bool {
    let has_name = |word: &String| word.split(['=', ',', ':']).any(|part| part == name);
    let is_operand = |command: &Simple| command.words.iter().skip(1).any(has_name);
    let is_argument = planned.arguments.contains(&format!("\"{name}\""));
    !name.contains(['/', '.']) && (is_argument || simple_commands(planned).iter().any(is_operand))
}

/// Whether two commands read the same except where redaction hides a part of only one, as when
/// two machines know different secrets. Their records cannot show whether they are the same.
pub(crate) fn differs_only_in_redaction(ran: &Step, planned: &Step) -> bool {
    is_in_place(ran, planned) && may_be_same_words(ran, planned)
}

/// As [`differs_only_in_redaction`], in any folder.
pub(crate) fn may_be_same_words(ran: &Step, planned: &Step) -> bool {
    fn texts(step: &Step) -> Vec<&str> {
        match shell_script(step) {
            Some(script) => vec![script],
            None if !step.argv.is_empty() => step.argv.iter().map(String::as_str).collect(),
            None if !step.script.is_empty() => vec![step.script.as_str()],
            None => vec![step.tool.as_str(), step.arguments.as_str()],
        }
    }
    let own = texts(ran);
    let theirs = texts(planned);
    own != theirs
        && own.len() == theirs.len()
        && own.iter().zip(&theirs).all(|(one, other)| may_be_same_text(one, other))
}

/// Whether two texts are equal but for what markers hide.
pub(crate) fn may_be_same_text(one: &str, other: &str) -> bool {
    one == other || may_hide(one, other) || may_hide(other, one)
}

/// Whether `redacted` is `text` with markers in place of some parts.
fn may_hide(redacted: &str, text: &str) -> bool {
    let mut pieces = redacted.split(MARKER_START);
    let Some(mut rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let visible: Vec<&str> =
        pieces.map(|piece| piece.split_once(']').map_or(piece, |(_, after)| after)).collect();
    let Some((last, between)) = visible.split_last() else { return false };
    for piece in between {
        let Some((_, after)) = rest.split_once(*piece) else { return false };
        rest = after;
    }
    rest.ends_with(*last)
}

/// The places in a plan that `ran` could take, in order. One with other files will do if none fits.
pub(crate) fn places(ran: &Step, plan: &[Step]) -> Vec<usize> {
    let those = |fits: fn(&Step, &Step) -> bool| -> Vec<usize> {
        (0..plan.len()).filter(|at| fits(ran, &plan[*at])).collect()
    };
    let exact = those(carries_out);
    if exact.is_empty() { those(carries_out_with_any_files) } else { exact }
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
    for (name, digest) in bound(planned) {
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
