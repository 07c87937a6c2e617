//! Going through actions in order, to learn what the records hold of each file's text.

use std::collections::BTreeMap;

use deedbook_proto::{
    hash::SALT_BYTES,
    v1::{Kind, Step, Verb, details::Body},
};
use serde_json::Value;

use super::{action::Action, view::View};
use crate::{
    error::QueryError,
    model::{
        action::Status,
        apply_patch::{self, Hunk},
        edit::Edit,
        effect::Effect,
        excerpt::Excerpt,
        marks,
        patch::{self, Patch},
        record::Record,
    },
    touch::{pattern::Selector, resource, shell},
};

pub(crate) const REDACTION_MARKER: &str = "[REDACTED:";
/// The arguments with which a tool is asked for a part of a file.
const RANGE_FIELDS: [&str; 5] = ["offset", "limit", "view_range", "start_line", "end_line"];

/// The latest text of a file that a record holds.
pub(crate) struct Held {
    /// With the edits since, as far as they could be applied.
    pub excerpt: Excerpt,
    /// It is the file to the byte, as the run wrote it whole.
    pub is_exact: bool,
    /// Nothing is known to have changed the file since the record.
    pub is_current: bool,
    /// The record wrote it, and did not only show it.
    pub was_written: bool,
    pub reference: String,
    pub index: u64,
}

pub(crate) struct Replay<'a> {
    view: &'a View<'a>,
    /// By URI.
    pub files: BTreeMap<String, Held>,
}

/// One call, with what it gave back.
struct Call<'a> {
    action: &'a Action,
    command: &'a Record,
    step: Step,
    arguments: Value,
    /// The URIs that it names, each with its verb.
    named: Vec<(String, Verb)>,
}

impl Call<'_> {
    fn uri(&self, path: &str) -> String {
        resource::normalise(path, &self.step.cwd)
    }

    fn held(&self, excerpt: Excerpt, record: &Record) -> Held {
        let reference = self.action.reference.to_string();
        Held {
            excerpt,
            is_exact: false,
            is_current: true,
            was_written: record.header.kind() == Kind::Command,
            reference,
            index: record.index,
        }
    }
}

impl<'a> Replay<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        Self { view, files: BTreeMap::new() }
    }

    /// Takes in an action. Returns its patches, whose paths are URIs, or `None` if it has none and
    /// yet may have changed files.
    pub fn follow(&mut self, action: &Action) -> Result<Option<Vec<Patch>>, QueryError> {
        let call = self.call_of(action)?;
        if let Some(call) = &call {
            let patches = self.follow_edits(call)?;
            if !patches.is_empty() {
                return Ok(Some(patches));
            }
            self.follow_reads(call)?;
        }
        let may_have_changed = self.follow_unseen_changes(action)?;
        if let Some(call) = call.filter(|_| may_have_changed) {
            for (uri, text) in here_documents(&call.step) {
                self.files.insert(uri, call.held(Excerpt::whole(text), call.command));
            }
        }
        let Some(comparison) = comparison_in(action) else {
            return Ok((!may_have_changed).then(Vec::new));
        };
        let uri = |path: Option<String>| path.map(|path| resource::normalise(&path, ""));
        let patches = self.attached_to(comparison)?.into_iter();
        Ok(Some(patches.map(|it| Patch { from: uri(it.from), to: uri(it.to), ..it }).collect()))
    }

    /// Reads an action's call, if that succeeded.
    fn call_of<'b>(&self, action: &'b Action) -> Result<Option<Call<'b>>, QueryError> {
        let has_succeeded = action.summary.tally.status() == Status::Succeeded;
        let lead = action.lead().filter(|it| has_succeeded && it.header.kind() == Kind::Command);
        let Some(command) = lead else { return Ok(None) };
        let (details, _) = self.view.shown_details(command)?;
        let Some(Body::Command(body)) = details.body else { return Ok(None) };
        let step = body.step.unwrap_or_default();
        let arguments = serde_json::from_str(&step.arguments).unwrap_or_default();
        let named = details.resources.iter();
        let named = named.map(|it| (resource::normalise(&it.uri, &step.cwd), it.verb())).collect();
        Ok(Some(Call { action, command, step, arguments, named }))
    }

    /// An action's output, with its record, and whether it was cut.
    fn output<'b>(
        &self,
        call: &Call<'b>,
    ) -> Result<Option<(String, &'b Record, bool)>, QueryError> {
        let Some(result) = call.action.of_kind(Kind::Result).next_back() else { return Ok(None) };
        let details = self.view.shown_details(result)?.0;
        Ok(match details.body {
            Some(Body::Result(body)) if !body.output.is_empty() => {
                Some((shell::printed(body.output), result, !details.cuts.is_empty()))
            }
            _ => None,
        })
    }

    fn follow_edits(&mut self, call: &Call) -> Result<Vec<Patch>, QueryError> {
        let with_uris = |patch: Patch| Patch {
            from: patch.from.as_deref().map(|path| call.uri(path)),
            to: patch.to.as_deref().map(|path| call.uri(path)),
            ..patch
        };
        let mut asked = Vec::new();
        if let Some(text) = call.arguments["patch"].as_str() {
            for change in apply_patch::changes_in(text) {
                asked.push(self.follow_patch(call, with_uris(change.patch), &change.hunks));
            }
        } else if let [(uri, verb @ (Verb::Create | Verb::Update))] = &call.named[..]
            && let Some(edit) = Edit::read(&call.arguments)
        {
            asked.push(self.follow_edit(call, uri, *verb, &edit)?);
        }
        let reported = self.reported(call.action)?;
        let is_better =
            reported.iter().all(|it| it.is_exact) || asked.iter().any(|it| !it.is_exact);
        if reported.is_empty() || !is_better {
            return Ok(asked);
        }
        Ok(reported.into_iter().map(with_uris).collect())
    }

    fn follow_patch(&mut self, call: &Call, patch: Patch, hunks: &[Hunk]) -> Patch {
        let uri = patch.path().to_owned();
        let mut before = self.files.remove(patch.from.as_ref().unwrap_or(&uri));
        // Codex's stream names the file, and has no hunks.
        let is_edit = patch.from.is_some() && patch.to.is_some() && !patch.hunks.is_empty();
        let old = before.as_ref().filter(|old| is_edit && !old.excerpt.text.is_empty());
        if let Some(excerpt) = old.and_then(|old| apply_patch::apply(hunks, &old.excerpt))
            && let Some(old) = before.take()
        {
            let placed = placed(&uri, &old.excerpt, &excerpt);
            let placed =
                placed.map(|it| Patch { from: patch.from.clone(), is_exact: old.is_exact, ..it });
            self.files.insert(uri, Held { excerpt, is_current: false, ..old });
            return placed.unwrap_or(patch);
        }
        let held = match patch.added_text() {
            Some(text) => Held { is_exact: true, ..call.held(Excerpt::whole(text), call.command) },
            None => call.held(Excerpt::default(), call.command),
        };
        if patch.verb() != Verb::Delete {
            self.files.insert(uri, held);
            return patch;
        }
        match before.filter(|it| it.excerpt.is_whole && (it.is_exact || it.is_current)) {
            Some(Held { excerpt, is_exact, .. }) => {
                Patch { is_exact, ..Patch::between(&uri, Some(&excerpt.text), None) }
            }
            None => patch,
        }
    }

    fn follow_edit(
        &mut self,
        call: &Call,
        uri: &str,
        verb: Verb,
        edit: &Edit,
    ) -> Result<Patch, QueryError> {
        let before = self.files.remove(uri).filter(|_| verb != Verb::Create);
        if let Edit::Write(text) = edit {
            let held = call.held(Excerpt::whole((*text).to_owned()), call.command);
            self.files.insert(uri.to_owned(), Held { is_exact: true, ..held });
            return Ok(match before {
                _ if verb == Verb::Create => Patch::between(uri, None, Some(text)),
                // Git cannot tell that the text which it restores is out of date.
                Some(old) if old.excerpt.is_whole && (old.is_exact || old.is_current) => {
                    let patch = Patch::between(uri, Some(&old.excerpt.text), Some(text));
                    Patch { is_exact: old.is_exact, ..patch }
                }
                _ => edit.sketch(uri),
            });
        }
        let edited = before.and_then(|old| Some((edit.apply_to(&old.excerpt)?, old)));
        let mut patch = None;
        let held = match edited {
            Some((excerpt, old)) => {
                let placed = placed(uri, &old.excerpt, &excerpt);
                patch = placed.map(|patch| Patch { is_exact: old.is_exact, ..patch });
                Held { excerpt, is_current: false, ..old }
            }
            None => call.held(Excerpt::default(), call.command),
        };
        self.files.insert(uri.to_owned(), held);
        if patch.as_ref().is_none_or(|patch| !patch.is_exact) {
            patch = self.by_snippet(call, uri, edit)?.or(patch);
        }
        Ok(patch.unwrap_or_else(|| edit.sketch(uri)))
    }

    /// Works out an edit's patch from the numbered lines that its result shows of the new text.
    fn by_snippet(&self, call: &Call, uri: &str, edit: &Edit) -> Result<Option<Patch>, QueryError> {
        let after = self.output(call)?.and_then(|(output, ..)| Excerpt::numbered_in(&output));
        Ok(after.and_then(|after| placed(uri, &edit.reversed()?.apply_to(&after)?, &after)))
    }

    /// The patches that the action's result keeps.
    fn reported(&self, action: &Action) -> Result<Vec<Patch>, QueryError> {
        let result = action.of_kind(Kind::Result).find(|it| it.header.commitments.len() > 1);
        result.map_or(Ok(Vec::new()), |result| self.attached_to(result))
    }

    fn attached_to(&self, record: &Record) -> Result<Vec<Patch>, QueryError> {
        let mut patches = Vec::new();
        for (position, attachment) in self.view.details(record)?.0.attachments.iter().enumerate() {
            if attachment.media_type == patch::MEDIA_TYPE
                && let Ok(salted) = self.view.salted(record, position + 1)?
            {
                patches.extend(salted.get(SALT_BYTES..).and_then(Patch::from_attachment));
            }
        }
        Ok(patches)
    }

    fn follow_reads(&mut self, call: &Call) -> Result<(), QueryError> {
        let is_diff =
            call.step.script.contains("git diff") || call.step.argv.contains(&"diff".into());
        let shown = shown_file(call);
        if shown.is_none() && !is_diff {
            return Ok(());
        }
        let Some((output, result, is_cut)) = self.output(call)? else { return Ok(()) };
        let Some((uri, was_asked_whole)) = shown else {
            for path in output.lines().filter_map(|line| line.strip_prefix("+++ b/")) {
                self.hold(call.uri(path), call.held(Excerpt::default(), result));
            }
            return Ok(());
        };
        self.hold(uri, call.held(Excerpt::shown_in(&output, was_asked_whole && !is_cut), result));
        Ok(())
    }

    /// Keeps what a call showed of a file, unless more of the same text is held.
    fn hold(&mut self, uri: String, new: Held) {
        let is_no_news = self.files.get(&uri).is_some_and(|old| match new.excerpt.is_whole {
            true => old.is_exact && old.excerpt.text.trim_end() == new.excerpt.text.trim_end(),
            false => old.excerpt.is_whole && (old.is_exact || old.is_current),
        });
        if !is_no_news {
            self.files.insert(uri, new);
        }
    }

    /// Marks the files that an action with no patch may have changed. Says whether there are any.
    fn follow_unseen_changes(&mut self, action: &Action) -> Result<bool, QueryError> {
        let mut may_have_changed = false;
        for record in &action.records {
            let is_opaque = self.view.shown_touches_and_opacity(record, |uri, manner| {
                let effect = action.summary.tally.effect(manner);
                if manner.is_change() && effect.is_possible() && uri.starts_with("file:") {
                    may_have_changed = true;
                    let changed = Selector::new(uri.to_owned());
                    if manner.verb() == Verb::Delete && effect == Effect::Touched {
                        self.files.retain(|file, _| !changed.matches(file));
                    }
                    for (_, held) in self.files.iter_mut().filter(|it| changed.matches(it.0)) {
                        held.is_exact = false;
                        held.is_current = false;
                    }
                }
            })?;
            may_have_changed |= is_opaque && action.summary.tally.has_really_run();
        }
        Ok(may_have_changed)
    }
}

/// Finds the comparison of the work tree around an action, if it has diffs.
pub(crate) fn comparison_in(action: &Action) -> Option<&Record> {
    let mut checks = action.of_kind(Kind::Validation);
    checks.find(|it| marks::is_comparison(&it.header) && it.header.commitments.len() > 1)
}

/// Compares two texts of the same lines, if git could find the change by them.
fn placed(uri: &str, before: &Excerpt, after: &Excerpt) -> Option<Patch> {
    let patch = Patch::between_parts(uri, &before.text, &after.text, before.lines_above);
    (before.is_whole || patch.ends_with_context()).then_some(patch)
}

/// The one file that a call only prints, and whether it asks for all of it.
fn shown_file(call: &Call) -> Option<(String, bool)> {
    if let [(uri, Verb::Read)] = &call.named[..] {
        let has_range = RANGE_FIELDS.iter().any(|field| !call.arguments[field].is_null());
        return (call.command.header.class == "read").then(|| (uri.clone(), !has_range));
    }
    let reading = shell::read_with_calls(&call.step, &call.step.cwd);
    let ([only], [file]) = (&reading.calls[..], &reading.resources[..]) else { return None };
    if reading.is_opaque() || file.verb != Verb::Read || file.uri.contains('*') {
        return None;
    }
    match only.words.first()?.as_str() {
        "cat" | "type" | "get-content" | "gc" => Some((file.uri.clone(), only.words.len() == 2)),
        "head" | "tail" | "sed" | "nl" => Some((file.uri.clone(), false)),
        _ => None,
    }
}

/// The files that a command writes whole from its own text, each with that text.
pub(crate) fn here_documents(step: &Step) -> Vec<(String, String)> {
    let mut written = Vec::new();
    if !step.script.contains("<<") || step.script.contains(">>") {
        return written;
    }
    let calls = shell::read_with_calls(step, &step.cwd).calls;
    for (place, call) in calls.iter().enumerate() {
        let writer = match &call.words[..] {
            [program] if program == "cat" => calls[..place].last().filter(|it| it.words == [">"]),
            [program, _] if program == "tee" => Some(call),
            _ => None,
        };
        if let (Some(file), Some(text)) = (writer.and_then(|it| it.resources.first()), &call.input)
        {
            written.push((file.uri.clone(), text.clone()));
        }
    }
    written
}
