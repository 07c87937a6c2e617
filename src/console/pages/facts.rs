//! A story's records as cards. A field that has no place of its own is listed, so none is lost.

use deedbook_proto::Word;
use deedbook_query::{
    ContentState,
    answers::{Fact, Resource, Step, Story},
    resource,
};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::console::{link::Link, table::Cell, text};

/// An action can have any number of records, and a page cannot.
const CARDS_MAX: usize = 100;
const BLOCK_CHARS_MAX: usize = 20_000;

pub(super) struct Card {
    pub index: u64,
    pub time: String,
    pub signer: String,
    pub grade: Cell,
    pub headline: Vec<Cell>,
    pub prose: Vec<String>,
    pub blocks: Vec<String>,
    pub resources: Vec<Cell>,
    pub fields: Vec<(String, String)>,
    pub is_in_finding: bool,
    /// The fields that have no place yet.
    rest: Map<String, Value>,
}

pub(super) struct Chapter {
    pub name: &'static str,
    pub cards: Vec<Card>,
    pub left_out: usize,
    /// What to say if there is no card. Without it, an empty chapter is not shown.
    pub none: &'static str,
}

fn plain(value: Value) -> Option<String> {
    let told = match value {
        Value::Null | Value::Bool(false) => return None,
        Value::Bool(true) => "yes".to_owned(),
        Value::String(text) => text,
        Value::Number(number) => number.to_string(),
        Value::Array(items) => items.into_iter().filter_map(plain).collect::<Vec<_>>().join("; "),
        Value::Object(members) => {
            let member = |(name, value)| Some(format!("{name}: {}", plain(value)?));
            members.into_iter().filter_map(member).collect::<Vec<_>>().join(", ")
        }
    };
    Some(told).filter(|told| !told.is_empty())
}

fn bounded(text: &str) -> String {
    if text.chars().count() > BLOCK_CHARS_MAX {
        text::clipped(text, BLOCK_CHARS_MAX) + " [cut here: `deedbook why --full` has the rest]"
    } else {
        text.to_owned()
    }
}

impl Card {
    fn new<T: Serialize>(fact: &Fact<T>, story: &Story) -> Self {
        let mut rest = match serde_json::to_value(&fact.says) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        };
        let cut = fact.cut.iter().map(|(field, bytes)| format!("{field}, from {bytes} bytes"));
        rest.insert("cut".into(), cut.collect());
        rest.insert("labels".into(), Value::from_iter(fact.labels.clone()));
        rest.insert("attachments".into(), fact.attachments.clone().into());
        let warnings = [
            fact.late.then(|| Cell::toned("key had expired", "warn")),
            fact.compromised.then(|| Cell::toned("key compromised", "bad")),
            (fact.content != ContentState::Present)
                .then(|| Cell::toned(format!("content {}", fact.content.word()), "warn")),
        ];
        let principal = Some(&fact.principal).filter(|it| **it != fact.signer);
        let principal = principal.map(|it| format!(" of {it}")).unwrap_or_default();
        Self {
            index: fact.index,
            time: text::when(&fact.time),
            signer: format!("{} ({}{principal})", fact.signer, fact.role),
            grade: Cell::grade(fact.grade),
            headline: warnings.into_iter().flatten().collect(),
            prose: fact.note.as_deref().map(bounded).into_iter().collect(),
            blocks: Vec::new(),
            resources: Vec::new(),
            fields: Vec::new(),
            is_in_finding: story.findings.iter().any(|it| it.records.contains(&fact.index)),
            rest,
        }
    }

    fn take(&mut self, name: &str) -> Option<String> {
        plain(self.rest.shift_remove(name)?).as_deref().map(bounded)
    }

    fn badge(mut self, name: &str) -> Self {
        let word = self.take(name);
        self.headline.extend(word.as_deref().map(Cell::badge));
        self
    }

    /// A field that is true, false or not stated.
    fn either(mut self, name: &str, yes: &str, no: &str) -> Self {
        let stated = self.rest.shift_remove(name).and_then(|value| value.as_bool());
        let word = stated.map(|is_so| if is_so { yes } else { no });
        self.headline.extend(word.filter(|word| !word.is_empty()).map(Cell::badge));
        self
    }

    fn title(mut self, name: &str) -> Self {
        let title = self.take(name);
        self.headline.extend(title.map(|title| Cell::new(title).look("name")));
        self
    }

    fn prose(mut self, name: &str) -> Self {
        let prose = self.take(name);
        self.prose.extend(prose);
        self
    }

    fn block(mut self, name: &str) -> Self {
        let block = self.take(name);
        self.blocks.extend(block);
        self
    }

    fn steps<'a>(mut self, steps: impl IntoIterator<Item = &'a Step>) -> Self {
        for step in steps {
            self.blocks.push(bounded(&step.text));
            let arguments = step.arguments.as_deref().filter(|it| !step.text.contains(it));
            let digests = plain(Value::from_iter(step.digests.clone()));
            let fields = [
                ("tool", step.tool.clone().filter(|tool| !step.text.starts_with(tool))),
                ("arguments", arguments.map(bounded)),
                ("folder", step.cwd.clone()),
                ("digests", digests),
            ];
            self.fields
                .extend(fields.into_iter().filter_map(|(name, it)| Some((name.into(), it?))));
        }
        for name in ["steps", "text", "argv", "script", "tool", "arguments", "cwd", "digests"] {
            self.rest.shift_remove(name);
        }
        self
    }

    fn resources(mut self, resources: &[Resource]) -> Self {
        let cell = |it: &Resource| {
            Cell::new(format!("{} {}", it.verb, resource::display(&it.uri)))
                .look("resource")
                .to(Link::who(&it.uri))
        };
        self.resources = resources.iter().take(CARDS_MAX).map(cell).collect();
        if let more @ 1.. = resources.len().saturating_sub(CARDS_MAX) {
            self.resources.push(Cell::new(format!("and {more} more")).look("quiet"));
        }
        self.rest.shift_remove("resources");
        self
    }

    fn finish(mut self) -> Self {
        let field = |(name, value): (String, Value)| {
            Some((name.replace('_', " "), bounded(&plain(value)?)))
        };
        self.fields.extend(std::mem::take(&mut self.rest).into_iter().filter_map(field));
        self
    }
}

pub(super) fn chapters(story: &Story) -> Vec<Chapter> {
    fn chapter<T: Serialize>(
        story: &Story,
        (name, none): (&'static str, &'static str),
        facts: &[Fact<T>],
        arrange: impl Fn(Card, &T) -> Card,
    ) -> Chapter {
        let card = |fact: &Fact<T>| arrange(Card::new(fact, story), &fact.says).finish();
        let cards = facts.iter().take(CARDS_MAX).map(card).collect();
        Chapter { name, cards, left_out: facts.len().saturating_sub(CARDS_MAX), none }
    }
    let mut all = vec![
        chapter(story, ("Run", ""), &story.run_records, |card, _| {
            card.badge("event").prose("goal")
        }),
        chapter(story, ("Context", "No context is recorded."), &story.context, |card, _| {
            let card =
                card.either("trusted", "trusted", "untrusted").either("prompt", "prompt", "");
            card.either("compaction", "compaction", "").title("source").prose("text")
        }),
        chapter(story, ("Plan", "No plan is recorded."), &story.proposals, |card, plan| {
            let card = card.either("reversible", "reversible", "irreversible").prose("rationale");
            card.steps(&plan.steps).resources(&plan.resources)
        }),
        chapter(story, ("Checks", "No check is recorded."), &story.validations, |card, _| {
            card.badge("result").title("name")
        }),
        chapter(story, ("Approval", "No decision is recorded."), &story.approvals, |card, _| {
            card.badge("decision").either("cited", "cited by the command", "not cited by a command")
        }),
        chapter(story, ("Command", "No command is recorded."), &story.commands, |card, ran| {
            card.either("dry_run", "dry run", "").steps([&ran.step]).resources(&ran.resources)
        }),
        chapter(story, ("Subagent", ""), &story.nested_calls, |card, call| {
            card.badge("status").steps([&call.step])
        }),
        chapter(story, ("Network", ""), &story.egress, |card, _| {
            card.badge("verdict").title("host")
        }),
        chapter(story, ("Result", "No result is recorded."), &story.results, |card, result| {
            card.badge("status").block("output").resources(&result.resources)
        }),
        chapter(story, ("Health", "No probe is recorded."), &story.health, |card, _| {
            card.badge("status").title("probe")
        }),
        chapter(story, ("Rollback", ""), &story.rollbacks, |card, rollback| {
            card.badge("status").resources(&rollback.resources)
        }),
        chapter(story, ("Incident", ""), &story.incidents, |card, _| {
            card.badge("event").badge("severity").title("incident")
        }),
        chapter(story, ("Unknown", ""), &story.unknown_records, |card, _| card),
    ];
    all.retain(|chapter| !chapter.cards.is_empty() || !chapter.none.is_empty());
    all
}
