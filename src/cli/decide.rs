//! `approve` and `deny`: showing a plan whole, and asking.

use std::path::PathBuf;

use clap::Args;
use deedbook_proto::Word;
use deedbook_query::{answers::Step, gate::Wait, resource};
use deedbook_sdk::clock;

use super::{
    Context, Exit,
    access::expiry,
    output::{self, confirm},
    read::{self, Named},
    review_tables::headline,
    story::dollars,
};
use crate::{
    Error, Result,
    ops::approvals::{self, Decision, Remarks, Review},
};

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

/// Lays out a plan and what bears on it. Nothing of the plan is cut.
fn show(review: &Review) -> Vec<String> {
    let Review { plan, index, story, .. } = review;
    let header = plan.header();
    let proposal = plan.proposal();
    let mut lines = vec![
        format!("{}, plan #{index}", plan.reference()),
        format!("class `{}`, environment `{}`", header.class, header.environment),
        String::new(),
    ];
    if let Some(goal) = &story.goal {
        lines.extend(quoted("Goal", &output::clipped(goal, 400)));
    }
    lines.extend(quoted("Rationale", proposal.rationale.as_deref().unwrap_or("(not recorded)")));
    lines.extend((1..).zip(&proposal.steps).flat_map(|(number, it)| step(number, it)));
    if proposal.steps.is_empty() {
        lines.push("The plan has no steps, so no command will match it.".into());
    }
    for (name, digest) in &review.files {
        lines.extend(quoted("FILE IS NOW", &format!("{name}: {digest}")));
    }
    for named in &proposal.resources {
        let touch = format!("{} {}", named.verb, resource::display(&named.uri));
        lines.extend(quoted("Expects to", &touch));
    }
    if let Some(cost) = dollars(&proposal.cost_micros) {
        lines.push(format!("Cost        about {cost}"));
    }
    if let Some(can) = proposal.reversible {
        lines.push(format!("Undo        {}", if can { "possible" } else { "NOT POSSIBLE" }));
    }
    for check in &story.validations {
        lines.push(format!(
            "Check       {}: {} ({})",
            check.name,
            check.result,
            check.grade.word()
        ));
    }
    for it in &story.approvals {
        lines.push(format!("Earlier     {} by {}, in #{}", it.decision, it.principal, it.index));
    }
    for input in story.context.iter().filter(|input| input.trusted == Some(false)) {
        lines.extend(quoted("UNTRUSTED", input.source.as_deref().unwrap_or("input")));
    }
    lines.extend(story.findings.iter().map(|it| format!("FINDING     {}", headline(it))));
    let was_blocked =
        !story.results.is_empty() && story.results.iter().all(|it| it.status == "denied");
    if let Some(first) = story.commands.first().filter(|_| !was_blocked) {
        let meaning = match review.waits_for {
            Some(Wait::Retry) => "A grant lets the plan RUN AGAIN.",
            Some(_) => "A grant covers the steps that have not run.",
            None => "Nothing waits for a grant, and a further approver's allows no second run.",
        };
        lines.push(format!("A command has already run, in #{}. {meaning}", first.index));
    }
    lines
}

impl Approve {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if (1..=clock::now()).contains(&self.expires) {
            return Err(Error::invalid("--expires lies in the past"));
        }
        self.decision.sign(context, Decision::Grant { expires: self.expires })
    }
}

impl Decide {
    pub fn deny(self, context: &Context) -> Result<Exit> {
        self.sign(context, Decision::Deny)
    }

    fn sign(self, context: &Context, decision: Decision) -> Result<Exit> {
        let review = Review::fetch(&context.source()?, &self.action.query())?;
        if read::conclude(&review.completeness) != Exit::Yes {
            return Ok(Exit::CouldNotTell);
        }
        if let Some(shown) = self.plan {
            review.require_shown(shown)?;
        }
        let operator = context.operator()?;
        let key = operator.key(Some(&self.key))?;
        // On standard error, so that it is seen beside the question wherever the output goes.
        for line in show(&review) {
            output::note(&line);
        }
        let verb = if decision == Decision::Deny { "Deny" } else { "Approve" };
        confirm(&format!("{verb} exactly this plan?"), self.yes).map_err(|error| {
            match error.next_step() {
                Some(_) => error.then(format!("add --yes --plan {}", review.request)),
                None => error,
            }
        })?;
        let remarks = Remarks { reason: self.reason, person: self.person };
        let decided = approvals::decide(&operator, key, &review, decision, remarks)?;
        let sentence = format!(
            "Recorded `{}` for plan #{}, at index {}.",
            decided.decision, decided.plan, decided.index
        );
        context.print(&decided, sentence)?;
        Ok(Exit::Yes)
    }
}
