//! Code mode, in which the model writes a script and the script calls the tools.
//!
//! Each call that a script makes is an action, and the script is none. A newer rollout has an item
//! for each command, patch and MCP call, under the id that hooks and telemetry give it. The other
//! calls are read from the script's text.

use std::collections::VecDeque;

use deedbook_proto::v1::Outcome;
use serde_json::Value;

use super::script::{Mention, mentions};
use crate::import::{
    call::{Account, Call, Caller, Naming},
    ending::Ending,
    event::Place,
    formats::codex_tools as tools,
    json::{texts, unquoted, words},
    log::Log,
};

const SCRIPTS_MAX: usize = 64;

/// The latest scripts of one rollout.
#[derive(Default)]
pub(super) struct Scripts {
    scripts: VecDeque<Script>,
    /// Whether this rollout is known to have items.
    pub has_items: bool,
}

struct Script {
    id: String,
    at: Place,
    caller: Caller,
    parts: Vec<Part>,
    has_items: bool,
    /// What it printed, once it has.
    output: Option<String>,
}

/// A call that a script's text shows.
struct Part {
    call: Call,
    /// The script works out its arguments as it runs.
    is_computed: bool,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Waiting,
    /// It is recorded from the script's text. An item may still come.
    Recorded,
    HasItem,
}

/// Whether Codex writes an item for such a call.
fn gets_item(call: &Call) -> bool {
    matches!(call.class, "shell" | "edit" | "mcp") && call.tool != "write_stdin"
}

/// Whether a call that an item or a hook tells of is the one that a script's text shows.
fn is_same(told: &Call, shown: &Call) -> bool {
    let has_file = |(file, _): &(String, _)| {
        told.resources.iter().any(|(whole, _)| whole.ends_with(file.trim_start_matches("./")))
    };
    match shown.class {
        "edit" => told.class == "edit" && shown.resources.iter().all(has_file),
        "shell" => told.command() == shown.command() || told.argv.last() == Some(&shown.script),
        _ => told.tool == shown.tool && told.gist() == shown.gist(),
    }
}

impl Scripts {
    /// Notes a script, whose calls are recorded as more is heard of them.
    pub fn begin(&mut self, id: &str, text: &str, at: &Place, log: &mut Log) {
        let whole = tools::whole_script(id, text);
        let first_name = whole.source(at);
        let name = log.numbered(first_name);
        if name != first_name && !whole.may_recur() {
            return;
        }
        let caller =
            Caller { name, text: text.to_owned(), rationale: log.reasoning(at), place: None };
        let mentions = mentions(text);
        let is_alone = mentions.len() == 1;
        let part = |(position, mention): (usize, Mention)| {
            let number = (position + 1).to_string();
            let id = if is_alone { id.to_owned() } else { format!("{id}.{number}") };
            let mut call = match &mention.input {
                Some(input) => tools::call(&id, &mention.tool, input),
                None => tools::computed_call(&id, &mention.tool, text),
            };
            let place = name.derived(&["call", &number]);
            call.naming = Naming::Given(place);
            call.account = Account::Only;
            call.caller = Some(Caller { place: Some(place), ..caller.clone() });
            Part { call, is_computed: mention.input.is_none(), progress: Progress::Waiting }
        };
        let parts = mentions.into_iter().enumerate().map(part).collect();
        let script = Script {
            id: id.to_owned(),
            at: at.clone(),
            caller,
            parts,
            has_items: false,
            output: None,
        };
        self.scripts.push_back(script);
        if self.scripts.len() > SCRIPTS_MAX
            && let Some(mut oldest) = self.scripts.pop_front()
        {
            oldest.record_the_rest(log);
        }
    }

    /// Ties a call to the script that made it, and returns that call as the script's text shows it.
    pub fn claim(&mut self, call: &mut Call) -> Option<&Call> {
        let is_open = |part: &Part| {
            part.progress != Progress::HasItem && !part.is_computed && is_same(call, &part.call)
        };
        // A command that outlives its script has its item later, so those that run now come first.
        let order = |(position, script): &(usize, &Script)| (script.output.is_some(), *position);
        let showing =
            self.scripts.iter().enumerate().filter(|(_, it)| it.parts.iter().any(is_open));
        let Some((position, _)) = showing.min_by_key(order) else {
            let running = self.scripts.iter().rposition(|script| script.output.is_none());
            let latest = self.scripts.len().checked_sub(1).filter(|_| call.id.starts_with("exec-"));
            let script = &mut self.scripts[running.or(latest)?];
            script.has_items = true;
            call.caller = Some(script.caller.clone());
            return None;
        };
        let script = &mut self.scripts[position];
        script.has_items = true;
        let part = script.parts.iter_mut().find(|part| is_open(part))?;
        part.progress = Progress::HasItem;
        call.caller.clone_from(&part.call.caller);
        Some(&part.call)
    }

    /// Reads a script's output, and says whether `id` is that of a script.
    pub fn end(&mut self, id: &str, output: &Value, at: &Place, log: &mut Log) -> bool {
        let Some(script) = self.scripts.iter_mut().rfind(|script| script.id == id) else {
            return false;
        };
        script.output = Some(words(output));
        let endings = script.endings(output);
        let has_items = self.has_items || script.has_items;
        for (position, ending) in endings.into_iter().enumerate() {
            let part = &script.parts[position];
            let is_settled = !matches!(ending.outcome, Outcome::Unspecified | Outcome::Running);
            let may_get_item = has_items && gets_item(&part.call) && !is_settled;
            if part.progress == Progress::Waiting && !may_get_item {
                script.record(position, Some((at, ending)), log);
            }
        }
        true
    }

    /// Records the calls that have had no item, as none may come.
    pub fn record_the_rest(&mut self, log: &mut Log) {
        for script in &mut self.scripts {
            script.record_the_rest(log);
        }
    }
}

impl Script {
    /// What the output says of each part. A script prints what it likes, so that is often nothing.
    fn endings(&self, output: &Value) -> Vec<Ending> {
        let whole = words(output);
        let has_completed = whole.starts_with("Script completed");
        let printed: Vec<&str> =
            texts(output).skip(1).take_while(|text| !text.starts_with("Script error:")).collect();
        // A command's own output could pass for its result.
        let prints_results = !self.caller.text.contains(".output")
            && self.parts.iter().all(|part| !part.is_computed)
            && (printed.len() == self.parts.len()
                || !has_completed && printed.len() < self.parts.len());
        let mut endings = Vec::new();
        for (position, part) in self.parts.iter().enumerate() {
            let own =
                printed.get(position).filter(|_| prints_results).map(|text| Value::from(*text));
            endings.push(match own {
                Some(own) if unquoted(&own).is_object() => tools::printed_ending(&part.call, &own),
                // A patch that fails ends its script.
                _ if has_completed && part.call.class == "edit" && self.parts.len() == 1 => {
                    Ending::new(Outcome::Succeeded, &whole)
                }
                _ => Ending::new(Outcome::Unspecified, &whole),
            });
        }
        if let Some(failure) = tools::script_failure(&whole) {
            let is_open = |position: &usize| {
                self.parts[*position].progress == Progress::Waiting
                    && endings[*position].outcome == Outcome::Unspecified
            };
            let open: Vec<usize> = (0..self.parts.len()).filter(is_open).collect();
            // The error is of the one call that is left, unless the script went wrong after it.
            if let [only] = open[..] {
                endings[only] = failure;
            }
        }
        endings
    }

    fn record(&mut self, position: usize, end: Option<(&Place, Ending)>, log: &mut Log) {
        let part = &mut self.parts[position];
        part.progress = Progress::Recorded;
        // The items tell what it came to.
        if part.is_computed && self.has_items && gets_item(&part.call) {
            return;
        }
        if tools::record(&part.call, &self.at, log)
            && let Some((at, ending)) = end
        {
            log.result(at, &part.call.id, ending);
        }
    }

    fn record_the_rest(&mut self, log: &mut Log) {
        let at = self.at.clone();
        for position in 0..self.parts.len() {
            if self.parts[position].progress == Progress::Waiting {
                let ending = self.output.as_ref().map(|it| Ending::new(Outcome::Unspecified, it));
                self.record(position, ending.map(|ending| (&at, ending)), log);
            }
        }
    }
}
