//! `approve` and `deny`: what is signed is the hash of the very bytes that were shown.

use std::path::PathBuf;

use clap::Args;
use deedbook_proto::{
    Word,
    stream::Draft,
    v1::{Details, Header, Kind, Outcome},
};
use deedbook_query::{
    Query,
    answers::{PendingRow, SealedPlan, ShownPlan, Step, Story},
    gate::Wait,
    resource,
};
use deedbook_sdk::clock;
use serde_json::json;

use super::{
    Context, Exit,
    access::expiry,
    context::block_on,
    output::{self, confirm},
    read::{self, Named},
    review_tables::headline,
    story::dollars,
};
use crate::{Error, Result, open::Source};

const LABEL_WIDTH: usize = 12;

#[derive(Args)]
pub(super) struct Approve {
    #[command(flatten)]
    decision: Decide,
    /// When the approval lapses: a time, or a span from now such as 1h
    #[arg(long, value_name = "TIME", value_parser = expiry, default_value = "never")]
    expires: i64,
}

#[derive(Args)]
pub(super) struct Decide {
    #[command(flatten)]
    action: Named,
    /// An approver's key: a file from `key new`, or an enrolled OpenSSH private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,

    /// Why, for the record
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
    /// Your name, for the record. Unlike the key's, it can be erased
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    person: String,
    /// Decide only if this record is still the latest plan, as `pending --json` gave it
    #[arg(long, value_name = "INDEX")]
    plan: Option<u64>,
    /// Do not ask. It needs --plan, or a plan that was swapped meanwhile would be signed unseen
    #[arg(long, requires = "plan")]
    yes: bool,
}

/// Every line of recorded text stands behind a bar, so that none can pose as ours. A dotted bar
/// marks a line that goes on, which the terminal would have wrapped to its edge.
fn quoted(label: &str, text: &str) -> Vec<String> {
    let lines = text.split('\n').enumerate().flat_map(|(number, line)| {
        let pieces = output::folded(line, LABEL_WIDTH + 2).into_iter().enumerate();
        pieces.map(move |(piece, text)| match (number, piece) {
            (0, 0) => format!("{label:LABEL_WIDTH$}│ {text}"),
            (_, 0) => format!("{:LABEL_WIDTH$}│ {text}", ""),
            _ => format!("{:LABEL_WIDTH$}┆ {text}", ""),
        })
    });
    lines.collect()
}

fn step(number: usize, step: &Step) -> Vec<String> {
    let argv = Some(serde_json::to_string(&step.argv).unwrap_or_default())
        .filter(|_| !step.argv.is_empty());
    let fields = [
        ("argv", &argv),
        ("script", &step.script),
        ("tool", &step.tool),
        ("arguments", &step.arguments),
    ];
    let fields = fields
        .into_iter()
        .filter_map(|(name, text)| Some(quoted(&format!("  {name}"), text.as_ref()?)));
    let digests = step
        .digests
        .iter()
        .flat_map(|(name, digest)| quoted("  digest", &format!("{name}: {digest}")));
    let place =
        step.cwd.as_ref().map_or(vec!["  in        any folder".into()], |cwd| quoted("  in", cwd));
    [format!("Step {number}")]
        .into_iter()
        .chain(fields.flatten())
        .chain(place)
        .chain(digests)
        .collect()
}

/// Nothing of the plan is cut.
fn show(plan: &ShownPlan, index: u64, story: &Story) -> Vec<String> {
    let (header, proposal) = (plan.header(), plan.proposal());
    let mut lines = vec![
        format!("{}, plan #{index}", plan.reference()),
        format!("class `{}`, environment `{}`", header.class, header.environment),
        String::new(),
    ];
    lines.extend(story.goal.iter().flat_map(|goal| quoted("Goal", &output::clipped(goal, 400))));
    lines.extend(quoted("Rationale", proposal.rationale.as_deref().unwrap_or("(not recorded)")));
    lines.extend((1..).zip(&proposal.steps).flat_map(|(number, it)| step(number, it)));
    lines.extend(
        proposal
            .steps
            .is_empty()
            .then(|| "The plan has no steps, so no command will match it.".into()),
    );
    let resources =
        proposal.resources.iter().map(|it| format!("{} {}", it.verb, resource::display(&it.uri)));
    lines.extend(resources.flat_map(|line| quoted("Expects to", &line)));
    lines.extend(dollars(&proposal.cost_micros).map(|cost| format!("Cost        about {cost}")));
    lines.extend(
        proposal
            .reversible
            .map(|can| format!("Undo        {}", if can { "possible" } else { "NOT POSSIBLE" })),
    );
    lines.extend(
        story
            .validations
            .iter()
            .map(|it| format!("Check       {}: {} ({})", it.name, it.result, it.grade.word())),
    );
    lines.extend(
        story
            .approvals
            .iter()
            .map(|it| format!("Earlier     {} by {}, in #{}", it.decision, it.principal, it.index)),
    );
    let untrusted = story.context.iter().filter(|it| it.trusted == Some(false));
    lines.extend(
        untrusted.flat_map(|it| quoted("UNTRUSTED", it.source.as_deref().unwrap_or("input"))),
    );
    lines.extend(story.findings.iter().map(|it| format!("FINDING     {}", headline(it))));
    lines
}

/// Says what a grant would allow, for an action in which something has already run.
fn after_a_run(source: &Source, story: &Story) -> Result<Option<String>> {
    let Some(first) = story.commands.first() else { return Ok(None) };
    let mut of_run = Query::default();
    of_run.agent = Some(story.action.agent.clone());
    of_run.run = Some(story.action.run.clone());
    let pending = source.ask::<PendingRow>(&of_run)?.rows;
    let row = pending.iter().find(|row| row.action.reference == story.action.reference);
    let meaning = match row.and_then(|row| row.waits_for) {
        Some(Wait::Retry) => "A grant lets the plan RUN AGAIN.",
        Some(_) => "A grant covers the steps that have not run.",
        None => "Nothing waits for a grant, and a further approver's allows no second run.",
    };
    Ok(Some(format!("A command has already run, in #{}. {meaning}", first.index)))
}

impl Approve {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if (1..=clock::now()).contains(&self.expires) {
            return Err(Error::invalid("--expires lies in the past"));
        }
        self.decision.sign(context, Outcome::Granted, self.expires)
    }
}

impl Decide {
    pub fn deny(self, context: &Context) -> Result<Exit> {
        self.sign(context, Outcome::Denied, 0)
    }

    fn sign(self, context: &Context, decision: Outcome, expires: i64) -> Result<Exit> {
        let source = context.source()?;
        let query = self.action.query();
        let (sealed, _) = read::one::<SealedPlan>(&source, &query)?;
        let (story, answer) = read::one::<Story>(&source, &query)?;
        let plan = sealed
            .open()
            .ok_or_else(|| Error::damaged("the plan does not match its commitment"))?;
        if read::conclude(&answer.completeness) != Exit::Yes {
            return Ok(Exit::CouldNotTell);
        }
        // The same plan, sent again after it ran, asks for a second run that nobody was shown.
        let is_latest = |index: &u64| {
            let has_run_since = story.commands.iter().any(|command| command.index > *index);
            *index == sealed.index || (sealed.proposals.contains(index) && !has_run_since)
        };
        if let Some(expected) = self.plan.filter(|expected| !is_latest(expected)) {
            return Err(Error::invalid(format!(
                "the latest plan is record {}, and not {expected}",
                sealed.index
            )));
        }
        let key = block_on(context.key(Some(&self.key)))?;
        // On standard error, so that it is seen beside the question wherever the output goes.
        for line in show(&plan, sealed.index, &story).iter().chain(&after_a_run(&source, &story)?) {
            output::note(line);
        }
        let verb = if decision == Outcome::Granted { "Approve" } else { "Deny" };
        confirm(&format!("{verb} exactly this plan?"), self.yes).map_err(|error| {
            match error.next_step() {
                Some(_) => error.then(format!("add --yes --plan {}", sealed.index)),
                None => error,
            }
        })?;

        let Header { agent, run, action, class, environment, .. } = plan.header().clone();
        let header = Header {
            kind: Kind::Approval.into(),
            outcome: decision.into(),
            proposal: plan.hash().to_vec().into(),
            time: clock::now(),
            expires,
            seen: answer.ledger_size,
            ..Header { agent, run, action, class, environment, ..Header::default() }
        };
        let details = Details { note: self.reason, person: self.person, ..Details::default() };
        let index = context.store_as(key, [Draft { header, details, attachments: Vec::new() }])?;
        let object = json!({"index": index, "ref": plan.reference().to_string(), "decision": decision.word(), "plan": sealed.index});
        let sentence =
            format!("Recorded `{}` for plan #{}, at index {index}.", decision.word(), sealed.index);
        output::either(context.json, object, sentence).map(|()| Exit::Yes)
    }
}
