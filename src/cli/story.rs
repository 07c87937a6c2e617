//! One action's story on a screen.
//!
//! Each fact has a line that starts with its index, signer and grade. Recorded text of several
//! lines goes below it behind a bar, so that it cannot pose as another fact.

use deedbook_proto::Word;
use deedbook_query::{
    ContentState,
    answers::{Approval, Command, Context, Fact, Proposal, Resource, Run, Story},
    erasure::Erased,
    findings::{Author, Origin},
    governance::Grade,
    origin::MACHINE_LABEL,
    resource,
};
use itertools::Itertools;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::{
    output::{self, clipped, inert},
    review_tables::{headline, particulars},
    tables::{class_in_environment, when},
};

const LABEL_WIDTH: usize = 10;
const ARGUMENT_WIDTH: usize = 180;
const QUOTED_LINES: usize = 6;

/// Whether long texts are shown whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Length {
    Clipped,
    Full,
}

/// What one fact says: a headline, and texts to quote below it.
#[derive(Default)]
struct FactText {
    headline: Vec<String>,
    quotes: Vec<String>,
}

impl FactText {
    fn new(headline: impl Into<String>) -> Self {
        Self::default().and(Some(headline))
    }

    fn and(mut self, part: Option<impl Into<String>>) -> Self {
        self.headline.extend(part.map(Into::into).filter(|part: &String| !part.is_empty()));
        self
    }

    fn when(self, is_so: bool, part: &str) -> Self {
        self.and(is_so.then_some(part))
    }

    fn named(self, name: &str, value: &Option<impl ToString>) -> Self {
        self.and(value.as_ref().map(|value| format!("{name} {}", value.to_string())))
    }

    fn quoting<T: Into<String>>(mut self, texts: impl IntoIterator<Item = T>) -> Self {
        self.quotes.extend(texts.into_iter().map(Into::into));
        self
    }

    /// What is gone may well have been recorded.
    fn drop_absences(&mut self) {
        for texts in [&mut self.headline, &mut self.quotes] {
            texts.retain(|text| !text.trim_end_matches(')').ends_with("not recorded"));
        }
    }

    fn listing(self, verb_form: &str, resources: &[Resource]) -> Self {
        let list = resources
            .iter()
            .map(|it| format!("{verb_form}{} {}", it.verb, resource::display(&it.uri)));
        self.quoting((!resources.is_empty()).then(|| list.format("\n").to_string()))
    }
}

struct Screen {
    lines: Vec<String>,
    width: usize,
    length: Length,
    has_clipped: bool,
}

fn signature<T>(fact: &Fact<T>) -> String {
    let doubts = [(fact.late, ", late"), (fact.compromised, ", KEY COMPROMISED")];
    let doubts: String =
        doubts.into_iter().filter(|(is_so, _)| *is_so).map(|(_, word)| word).collect();
    format!("#{} {} ({}{doubts})", fact.index, inert(&fact.signer), fact.grade.word())
}

fn erasure(erased: &Erased) -> String {
    let part =
        |part: &u32| if *part == 0 { "details".into() } else { format!("attachment {part}") };
    let copy = |index: &u64| format!("; the ledger signed the masked copy #{index}");
    let copies: String = erased.masked_copies.iter().map(copy).collect();
    format!(
        "({} erased at {} UTC by {}, in #{}: {}{copies})",
        erased.parts.iter().map(part).join(", "),
        when(erased.time),
        erased.signer,
        erased.erasure,
        erased.reason.as_deref().unwrap_or("no reason was given")
    )
}

impl Screen {
    /// A section with no facts is left out, unless its absence is worth saying.
    fn section<'a, T: 'a>(
        &mut self,
        mut label: &str,
        absent: Option<&str>,
        facts: impl IntoIterator<Item = &'a Fact<T>>,
        say: impl Fn(&Fact<T>) -> FactText,
    ) {
        for fact in facts {
            let mut said = say(fact);
            if !matches!(fact.content, ContentState::Present | ContentState::Masked) {
                said.drop_absences();
            }
            let is_told = |note: &&String| {
                said.quotes.iter().chain(&said.headline).any(|text| text.contains(*note))
            };
            let note = fact
                .note
                .as_ref()
                .filter(|note| !is_told(note))
                .map(|note| format!("note: {note}"));
            let mut said = said.quoting(note);
            if fact.content != ContentState::Present {
                said = said.and(Some(format!("content {:?}", fact.content).to_lowercase()));
            }
            let cuts = fact
                .cut
                .iter()
                .map(|(field, bytes)| format!("({field} was cut from {bytes} bytes)"));
            let said = said
                .quoting(cuts)
                .quoting(fact.erased.iter().map(erasure))
                .quoting(fact.attachments.iter().map(|name| format!("attached: {name}")));
            let lead = format!("{:LABEL_WIDTH$}{}  ", std::mem::take(&mut label), signature(fact));
            self.headline(lead, &said.headline.join(", "));
            for text in said.quotes.iter() {
                self.quote(text);
            }
        }
        if let Some(absent) = absent.filter(|_| !label.is_empty()) {
            self.lines.push(format!("{label:LABEL_WIDTH$}{absent}"));
        }
    }

    fn origins(&mut self, origins: &[Origin]) {
        let mut label = "Target";
        for Origin { uri, index, author, action, line, .. } in origins {
            let place = match (author, action) {
                (Author::Person, _) => "the person's words".to_owned(),
                (Author::Untrusted, _) => "UNTRUSTED content".to_owned(),
                (Author::Tool, Some(action)) => format!("the output of {action}"),
                _ => "what it was given".to_owned(),
            };
            let lead = format!("{:LABEL_WIDTH$}#{index}  ", std::mem::take(&mut label));
            self.headline(lead, &format!("{} first appeared in {place}", resource::display(uri)));
            self.quote(line);
        }
    }

    fn headline(&mut self, lead: String, text: &str) {
        let room = if self.length == Length::Full {
            usize::MAX
        } else {
            self.width.saturating_sub(lead.width()).max(40)
        };
        let shown = output::clipped_keeping_name(text, room);
        self.has_clipped |= shown != inert(text);
        self.lines.push((lead + &shown).trim_end().to_owned());
    }

    fn quote(&mut self, text: &str) {
        let most = if self.length == Length::Full { usize::MAX } else { QUOTED_LINES };
        let room = self.width - LABEL_WIDTH - 2;
        let is_full = self.length == Length::Full;
        let lines = text.lines().filter(|line| is_full || !line.trim().is_empty());
        let mut wrapped = lines.flat_map(|line| {
            let line = clipped(&line.replace('\t', "    "), most.saturating_mul(room * 2));
            textwrap::wrap(&line, room).into_iter().map(String::from).collect::<Vec<_>>()
        });
        self.has_clipped |= self.length == Length::Clipped && text.contains('…');
        let mut shown: Vec<String> = wrapped.by_ref().take(most).collect();
        if wrapped.next().is_some() {
            shown.push("…".into());
            self.has_clipped = true;
        }
        self.lines.extend(shown.iter().map(|line| format!("{:LABEL_WIDTH$}│ {line}", "")));
    }
}

pub(super) fn dollars(micros: &Option<u64>) -> Option<String> {
    micros.map(|micros| format!("${}", micros as f64 / 1e6))
}

fn run(fact: &Fact<Run>) -> FactText {
    let said = FactText::new(format!("run {}", fact.event));
    if fact.event == "ended" {
        return said.quoting(fact.goal.clone());
    }
    said.named("owner", &fact.owner)
        .when(fact.owner.is_none() && fact.grade != Grade::Imported, "owner not recorded")
        .named("for", &fact.on_behalf_of)
        .named("on", &fact.labels.get(MACHINE_LABEL))
        .named("model", &fact.model)
        .named("cost cap", &dollars(&fact.cost_cap_micros))
        .named("action cap", &fact.action_cap)
        .quoting([fact.goal.as_deref().unwrap_or("(goal not recorded)")])
        .quoting(fact.parent_run.iter().map(|parent| format!("(started by run {parent})")))
}

fn read(fact: &Fact<Context>, length: Length) -> FactText {
    let source = if fact.compaction {
        Some("earlier context was dropped here".into())
    } else {
        fact.source.clone()
    };
    FactText::default()
        .when(fact.trusted == Some(false), "UNTRUSTED")
        .when(fact.truncated, "seen only in part")
        .and(source)
        .when(
            length == Length::Clipped
                && fact.text.is_some()
                && fact.trusted.is_none()
                && fact.source.is_some(),
            "text with --full",
        )
        .quoting(
            fact.text.clone().filter(|_| {
                length == Length::Full || fact.trusted.is_some() || fact.source.is_none()
            }),
        )
}

fn plan(fact: &Fact<Proposal>) -> FactText {
    FactText::default()
        .named("confidence", &fact.confidence)
        .when(fact.confidence.is_none() && fact.grade != Grade::Imported, "confidence not recorded")
        .and(fact.reversible.map(|can| if can { "can be undone" } else { "CANNOT BE UNDONE" }))
        .named("estimated cost", &dollars(&fact.cost_micros))
        .quoting([fact.rationale.as_deref().unwrap_or("(rationale not recorded)")])
        .quoting(fact.steps.iter().map(|step| format!("step: {}", step.text)))
        .listing("to ", &fact.resources)
        .quoting(fact.alternatives.iter().map(|other| format!("instead of: {other}")))
}

fn approval(fact: &Fact<Approval>, has_run: bool) -> FactText {
    let by = fact.person.as_ref().unwrap_or(&fact.principal);
    FactText::new(format!("{} by {by}", fact.decision))
        .when(fact.automatic, "automatically")
        .and(Some(
            fact.proposal
                .map_or("for no recorded plan".into(), |index| format!("for plan #{index}")),
        ))
        .named("until", &fact.expires.map(when))
        .when(
            has_run && !fact.cited && fact.grade != Grade::Imported && fact.decision != "denied",
            "NOT cited by the command",
        )
}

/// A tool's arguments, one to a line, without those that `told` already shows.
fn arguments(json: &str, told: &str, length: Length) -> Vec<String> {
    let Ok(Value::Object(fields)) = serde_json::from_str(json) else {
        return vec![json.to_owned()];
    };
    let line = |(name, value): (&String, &Value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let value = if length == Length::Full { value } else { clipped(&value, ARGUMENT_WIDTH) };
        format!("  {name}: {value}")
    };
    let is_new = |(_, value): &(&String, &Value)| {
        !value.as_str().is_some_and(|text| !text.is_empty() && told.ends_with(text))
    };
    vec![fields.iter().filter(is_new).map(line).join("\n")]
}

fn command(fact: &Fact<Command>, length: Length) -> FactText {
    let json = fact
        .step
        .arguments
        .as_ref()
        .filter(|json| fact.step.script.is_none() && !fact.step.text.contains(*json));
    FactText::default()
        .when(fact.dry_run, "dry run")
        .when(fact.labels.contains_key("rewritten"), "ran in place of the one above")
        .named("in", &fact.step.cwd)
        .named("sandbox", &fact.sandbox)
        .when(fact.step.cwd.is_none() && fact.sandbox.is_none(), "place not recorded")
        .named("credential", &fact.credential)
        .named("snapshot", &fact.snapshot)
        .quoting([fact.step.text.as_str()])
        .quoting(json.into_iter().flat_map(|json| arguments(json, &fact.step.text, length)))
        .quoting(
            fact.labels
                .get("permission_mode")
                .map(|mode| format!("(permission mode last stated: {mode})")),
        )
}

/// What recorded an action, as far as that limits which parts it can have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// A transcript, a hook or a span. These tell of no check or probe, and of an approval only if the host asked for one.
    AgentsOwnLog,
    /// The MCP proxy alone, which sees no prompt and no reasoning either.
    Proxy,
    /// Programs that may record any part.
    Other,
}

impl Source {
    fn of(story: &Story) -> Self {
        let has_only_call = story.proposals.is_empty() && story.goal.is_none();
        let is_tool_call = story.commands.iter().any(|command| command.step.tool.is_some());
        if story.commands.iter().all(|it| it.grade == Grade::Imported)
            && story.action.grade == Grade::Imported
        {
            Self::AgentsOwnLog
        } else if story.action.class == "mcp" && is_tool_call && has_only_call {
            Self::Proxy
        } else {
            Self::Other
        }
    }
}

pub(super) fn render(story: &Story, length: Length) -> Vec<String> {
    const NOT_RECORDED: Option<&str> = Some("not recorded");
    let source = Source::of(story);
    // A log that knows no folder is telemetry or the like, which has no reasoning either.
    let is_telemetry = source == Source::AgentsOwnLog
        && story.run_records.iter().all(|run| !run.labels.contains_key("cwd"))
        && story.commands.iter().all(|it| it.step.cwd.is_none());
    let no_reasons = NOT_RECORDED.filter(|_| source != Source::Proxy);
    let no_plan = no_reasons.filter(|_| !is_telemetry);
    let no_result =
        NOT_RECORDED.filter(|_| source != Source::AgentsOwnLog || story.action.agent != "cursor");
    let no_controls = NOT_RECORDED.filter(|_| source == Source::Other);
    let action = &story.action;
    let labels = class_in_environment(action);
    let is_withheld = action.content == ContentState::Withheld;
    let summary = FactText::new(action.status.word())
        .and(Some(labels))
        .and(Some(format!("{} UTC", when(action.time))))
        .when(action.undated, "undated: another time in its file, or the time of its import")
        .when(story.findings.is_empty() && !is_withheld, "no findings")
        .when(is_withheld, "cannot tell all its findings: content is withheld")
        .when(action.opaque, "its command is opaque");
    let lines = vec![action.reference.clone(), summary.headline.join(", "), String::new()];
    let mut screen = Screen { lines, width: output::width(), length, has_clipped: false };
    let (prompts, reads): (Vec<_>, Vec<_>) = story.context.iter().partition(|fact| fact.prompt);
    let run_goal = story.run_records.iter().find_map(|run| run.goal.as_ref());

    for (position, finding) in story.findings.iter().enumerate() {
        let label = if position == 0 { "FINDINGS" } else { "" };
        screen.lines.push(format!("{label:LABEL_WIDTH$}{}", headline(finding)));
        screen
            .lines
            .extend(particulars(finding).iter().map(|line| format!("{:LABEL_WIDTH$}│ {line}", "")));
    }
    screen.lines.extend((!story.findings.is_empty()).then(String::new));
    screen.section("Goal", no_reasons, &story.run_records, run);
    screen.section("Asked", None, prompts, |fact| {
        if run_goal.is_some() && fact.text.as_ref() == run_goal {
            FactText::default().named("by", &fact.source).and(Some("as the goal above"))
        } else {
            FactText::default().named("by", &fact.source).quoting(fact.text.clone())
        }
    });
    // A page that the call itself fetched is its result, and was not known before.
    let is_own_reply = |fact: &&Fact<Context>| {
        let follows_call = story.commands.first().is_some_and(|call| call.index < fact.index);
        follows_call && fact.text.is_some() && story.results.iter().any(|it| it.output == fact.text)
    };
    let reads = Vec::from_iter(reads.into_iter().filter(|fact| !is_own_reply(fact)));
    screen.section("Had read", no_reasons, reads, |fact| read(fact, length));
    screen.section("Plan", no_plan, &story.proposals, plan);
    screen.section("Checks", no_controls, &story.validations, |fact| {
        FactText::new(format!("{}: {}", fact.name, fact.result))
            .when(fact.model_judged, "judged by a model")
            .when(fact.dry_run, "dry run")
    });
    screen.section("Approval", no_controls, &story.approvals, |fact| {
        approval(fact, !story.commands.is_empty())
    });
    // A denied call was asked for and never ran.
    let is_denied =
        story.results.iter().all(|result| result.status == "denied") && !story.results.is_empty();
    screen.section(
        if is_denied { "Tried" } else { "Ran" },
        NOT_RECORDED,
        &story.commands,
        |fact| command(fact, length),
    );
    screen.origins(&story.origins);
    screen.section("Subagent", None, &story.nested_calls, |fact| {
        FactText::new(format!("{}: {}", fact.status, fact.step.text))
    });
    screen.section("Egress", None, &story.egress, |fact| {
        FactText::new(&fact.verdict)
            .and(fact.method.clone())
            .and(fact.url.clone().or(fact.host.clone()))
            .named("secret", &fact.secret)
    });
    screen.section("Result", no_result, &story.results, |fact| {
        let said = FactText::new(&fact.status)
            .named("exit code", &fact.exit_code)
            .named("cost", &dollars(&fact.cost_micros));
        said.listing("effect: ", &fact.resources).quoting(fact.output.clone())
    });
    screen.section("Health", no_controls, &story.health, |fact| {
        FactText::new(format!("{}: {}", fact.probe, fact.status))
    });
    screen.section("Rollback", None, &story.rollbacks, |fact| {
        let said = FactText::new(&fact.status)
            .when(fact.automatic, "automatic")
            .named("to snapshot", &fact.snapshot);
        said.listing("effect: ", &fact.resources)
    });
    screen.section("Incident", None, &story.incidents, |fact| {
        FactText::new(format!("{} {}", fact.incident, fact.event))
            .and(Some(format!("severity {}", fact.severity)))
    });
    screen.section("Unknown", None, &story.unknown_records, |fact| {
        FactText::new(format!("a record of kind {}, which this release does not know", fact.kind))
    });
    if screen.has_clipped {
        screen.lines.extend([
            String::new(),
            "Long texts are cut at …; add --full to see them whole.".into(),
        ]);
    }
    screen.lines
}
