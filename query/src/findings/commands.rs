//! Which of an action's commands really ran, each with its result and the ledger's permit.

use std::collections::{BTreeMap, BTreeSet};

use deedbook_proto::v1::{CommandDetails, Flag, Kind, Outcome, Role, Step, details::Body};
use foldhash::{HashMap, HashSet};

use crate::{
    engine::{
        action::Action,
        citations::Plan,
        view::{ContentState, View},
    },
    error::QueryError,
    model::{
        action::Status,
        enforcement::Answered,
        governance::Grade,
        level::Remit,
        order::{precedes, sequence_key},
        record::Record,
        step,
    },
};

/// A command that really ran: no dry run, not stopped, and no mere echo of a better-graded one.
pub(crate) struct Ran<'a> {
    pub record: &'a Record,
    pub grade: Grade,
    pub role: Role,
    /// None if the content is not present.
    pub details: Option<CommandDetails>,
    /// The result that ended it.
    pub result: Option<&'a Record>,
    /// The ledger's record that allowed it.
    pub permit: Option<&'a Record>,
    /// False for a second account of one execution, as a sandbox's beside its executor's, and for
    /// a command that is graded below another of its action.
    pub is_primary: bool,
}

impl Ran<'_> {
    pub fn step(&self) -> Option<&Step> {
        self.details.as_ref()?.step.as_ref()
    }

    /// Whether no command was recorded, and `record` is a result that shows that something ran.
    pub fn is_implied(&self) -> bool {
        self.record.header.kind() == Kind::Result
    }

    /// Where it ran: by its own labels if it is a primary account, and else by its action's.
    pub fn remit(&self, of_action: &Remit) -> Remit {
        let header = &self.record.header;
        if self.is_primary && !of_action.fits(header) {
            Remit::of(header)
        } else {
            of_action.clone()
        }
    }

    fn identity(&self) -> Option<String> {
        self.step().map(step::identity)
    }
}

impl View<'_> {
    /// The answer of `Authorize` that a record holds, if it is one of the ledger's own.
    pub(crate) fn answered(&self, record: &Record) -> Option<Answered> {
        Answered::stated_by(&record.header).filter(|_| role(self, record) == Role::Ledger)
    }
}

fn role(view: &View, record: &Record) -> Role {
    view.signer(record).map_or(Role::Unspecified, |key| key.role())
}

/// Lists the commands that really ran, in the order in which they did.
pub(super) fn that_ran<'a>(
    view: &View,
    action: &'a Action,
    plans: &[Plan],
) -> Result<Vec<Ran<'a>>, QueryError> {
    let tally = &action.summary.tally;
    if !tally.ran() {
        return Ok(implied(view, action));
    }
    let mut commands = Vec::new();
    for record in action.of_kind(Kind::Command) {
        commands.push(read(view, record)?);
    }
    commands.sort_by_key(|ran| sequence_key(ran.record));
    drop_resent(&mut commands, |ran| (ran.record, ran.identity()));
    match_results(view, action, &mut commands);
    commands.retain(|ran| {
        let is_stopped = tally.deciding_grade() == Some(ran.grade)
            && ran.result.is_some_and(|result| result.header.outcome() == Outcome::Denied);
        tally.really_ran(&ran.record.header, ran.grade) && !is_stopped
    });
    if commands.len() > 1 {
        drop_echoes(&mut commands);
        mark_primary(&mut commands);
    }
    match_permits(view, action, plans, &mut commands);
    Ok(commands)
}

fn read<'a>(view: &View, record: &'a Record) -> Result<Ran<'a>, QueryError> {
    let (details, state) = view.details(record)?;
    let details = match details.body {
        Some(Body::Command(command)) => Some(command),
        _ => (state == ContentState::Present).then(CommandDetails::default),
    };
    Ok(Ran {
        record,
        grade: view.grade(record),
        role: role(view, record),
        details,
        result: None,
        permit: None,
        is_primary: true,
    })
}

/// Stands each result in for the command that nobody recorded.
fn implied<'a>(view: &View, action: &'a Action) -> Vec<Ran<'a>> {
    if action.summary.tally.status() == Status::Denied {
        return Vec::new();
    }
    let shows_a_run = |result: &&Record| {
        matches!(result.header.meaningful_outcome(), Outcome::Succeeded | Outcome::Failed)
            && view.grade(result) != Grade::Imported
    };
    let stand_in = |record| Ran {
        record,
        grade: view.grade(record),
        role: role(view, record),
        details: None,
        result: Some(record),
        permit: None,
        is_primary: false,
    };
    action.of_kind(Kind::Result).filter(shows_a_run).map(stand_in).collect()
}

/// Drops what one key sent again in a new stream, with the same stated time and content.
fn drop_resent<'a, Item, Content: Ord>(
    items: &mut Vec<Item>,
    read: impl Fn(&Item) -> (&'a Record, Content),
) {
    if items.len() < 2 {
        return;
    }
    let mut first_streams = BTreeMap::new();
    items.retain(|item| {
        let (Record { header, .. }, content) = read(item);
        let sending = (&header.key, header.time, header.has(Flag::DryRun), content);
        header.time == 0
            || *first_streams.entry(sending).or_insert(&header.stream) == &header.stream
    });
}

/// Gives each command its result. Results cite no command, so each party's are matched in order.
fn match_results<'a>(view: &View, action: &'a Action, commands: &mut [Ran<'a>]) {
    let is_ending = |result: &&Record| {
        let outcome = result.header.meaningful_outcome();
        matches!(outcome, Outcome::Succeeded | Outcome::Failed | Outcome::Denied)
    };
    let mut results: Vec<&Record> = action.of_kind(Kind::Result).filter(is_ending).collect();
    results.sort_by_key(|result| sequence_key(result));
    drop_resent(&mut results, |result| (*result, result.header.outcome));
    let parties: BTreeSet<_> = commands.iter().map(|ran| (ran.grade, ran.role)).collect();
    for (grade, party_role) in parties {
        let is_own =
            |result: &Record| (view.grade(result), role(view, result)) == (grade, party_role);
        let has_own = results.iter().any(|result| is_own(result));
        let mut own: Vec<&mut Ran> = commands
            .iter_mut()
            .filter(|ran| (ran.grade, ran.role) == (grade, party_role))
            .collect();
        for result in &results {
            let counts = if has_own { is_own(result) } else { view.grade(result) >= grade };
            if counts {
                end_one(&mut own, result);
            }
        }
    }
}

/// Attaches a result to the command that it most likely ends.
fn end_one<'a>(commands: &mut [&mut Ran<'a>], result: &'a Record) {
    let is_open = |ran: &Ran| ran.result.is_none() && !precedes(result, ran.record);
    // A command whose executor died stays open, and the result goes to the retry.
    let open = (commands.iter().position(|ran| is_open(ran) && ran.record.shares_stream(result)))
        .or_else(|| commands.iter().rposition(|ran| is_open(ran) && precedes(ran.record, result)))
        .or_else(|| commands.iter().position(|ran| ran.result.is_none()));
    if let Some(open) = open {
        commands[open].result = Some(result);
        return;
    }
    // Of two results for one command, the one that is worse for the agent holds.
    let gravity = |result: &Record| match result.header.outcome() {
        Outcome::Failed => 2,
        Outcome::Succeeded => 1,
        _ => 0,
    };
    let last = commands.iter_mut().rfind(|ran| !precedes(result, ran.record));
    if let Some(last) = last.filter(|ran| ran.result.map(gravity) < Some(gravity(result))) {
        last.result = Some(result);
    }
}

/// Drops an agent's own log of commands that a better-graded party recorded too. A host spells an
/// MCP call in its own way, so there it is enough that the proxy has one in the same action.
fn drop_echoes(commands: &mut Vec<Ran>) {
    let best = commands.iter().map(|ran| ran.grade).max();
    let told: HashSet<_> =
        commands.iter().filter(|ran| Some(ran.grade) == best).map(Ran::identity).collect();
    let is_mcp = |ran: &Ran| ran.record.header.class == "mcp";
    let has_proxys = commands.iter().any(|ran| {
        ran.grade != Grade::Imported && ran.step().is_some_and(|step| !step.tool.is_empty())
    });
    commands.retain(|ran| {
        let is_hosts = has_proxys && ran.grade == Grade::Imported && is_mcp(ran);
        Some(ran.grade) == best || !(is_hosts || told.contains(&ran.identity()))
    });
}

/// Leaves one primary account of each execution, however many roles recorded it.
fn mark_primary(commands: &mut [Ran]) {
    let best = commands.iter().map(|ran| ran.grade).max();
    let mut times_by_role: HashMap<_, usize> = HashMap::default();
    let mut times: HashMap<_, usize> = HashMap::default();
    for ran in commands {
        let by_role = times_by_role.entry((ran.role, ran.identity())).or_default();
        let by_any = times.entry(ran.identity()).or_default();
        ran.is_primary = false;
        if Some(ran.grade) == best {
            *by_role += 1;
            ran.is_primary = by_role > by_any;
            *by_any = (*by_any).max(*by_role);
        }
    }
}

/// Gives each command the latest unused permit for its step that came before it.
fn match_permits<'a>(view: &View, action: &'a Action, plans: &[Plan], commands: &mut [Ran<'a>]) {
    let mut unused: Vec<(&Record, Option<&Step>)> = Vec::new();
    for record in action.of_kind(Kind::Validation) {
        if let Some(Answered::Permit { place }) = view.answered(record) {
            let plan = plans.iter().find(|plan| plan.is_cited_by(&record.header.proposal));
            unused.push((record, plan.and_then(|plan| plan.readable_steps().get(place?))));
        }
    }
    for ran in commands.iter_mut().filter(|ran| ran.is_primary) {
        let fits = |(permit, planned): &(&Record, Option<&Step>)| {
            let steps = ran.step().zip(*planned);
            permit.index < ran.record.index
                && Remit::of(&permit.header).fits(&ran.record.header)
                && steps.is_none_or(|(own, planned)| step::carries_out_with_any_files(own, planned))
        };
        ran.permit = unused.iter().rposition(fits).map(|position| unused.remove(position).0);
    }
}
