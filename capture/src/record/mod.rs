//! Recording from JSON Lines. `docs/recording.md` lists the fields.

mod line;

use std::path::Path;

use bytes::Bytes;
use deedbook_proto::{
    Word,
    error::{Error, ErrorKind, Reason, Result},
    lookup::LOOKUP_ITEMS_MAX,
    stream::Draft,
    v1::{ActionId, Citations, Flag, Header, Kind, Lookup, Receipt, Step, details::Body},
};
use deedbook_query::{ActionRef, governance::Key};
use deedbook_sdk::{Session, drafts::Binding, input::Lines, redact::Redactor};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

pub use line::parse_line;

const LINE_BYTES_MAX: u64 = 32 << 20;
/// All input is held in memory until all of it has been checked.
const INPUT_BYTES_MAX: u64 = 256 << 20;

/// Records that are well formed, and not yet signed.
pub struct Input {
    name: String,
    /// Each with its line number.
    drafts: Vec<(u64, Draft)>,
}

/// One row of `record`'s output.
#[derive(Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Recorded {
    /// The record's place in the ledger.
    pub index: u64,
    /// The line of the input that it came from.
    pub line: u64,
    /// Its kind, such as `command`.
    pub kind: &'static str,
    /// Its action, or `None` for a record about a whole run.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// Whether the key had expired.
    pub late: bool,
}

fn cites(header: &Header) -> bool {
    matches!(header.kind(), Kind::Validation | Kind::Approval | Kind::Command)
}

fn steps_of(draft: &mut Draft) -> &mut [Step] {
    match &mut draft.details.body {
        Some(Body::Proposal(proposal)) => &mut proposal.steps,
        Some(Body::Command(command)) => command.step.as_mut_slice(),
        _ => &mut [],
    }
}

impl Input {
    /// Takes records that a program has made.
    pub fn of(drafts: impl IntoIterator<Item = Draft>) -> Self {
        Self { name: "the input".into(), drafts: (1..).zip(drafts).collect() }
    }

    /// Reads and checks a file of JSON Lines. `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        let name = if path == Path::new("-") {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        let mut drafts = Vec::new();
        let mut bytes = 0;
        for line in Lines::open(path, LINE_BYTES_MAX)? {
            let line = line.map_err(|error| Error::of_named_path(path, error))?;
            bytes += line.bytes;
            let draft = match bytes > INPUT_BYTES_MAX {
                true => Err(Error::new(
                    ErrorKind::TooLarge,
                    format!("the input is past the limit of {INPUT_BYTES_MAX} bytes"),
                )),
                false => line.text.and_then(|text| parse_line(&text)),
            };
            drafts
                .push((line.number, draft.map_err(|error| unwritten(error, &name, line.number))?));
        }
        Ok(Self { name, drafts })
    }

    /// Marks the last record as the end of its stream, for a session that will send no more.
    pub fn ending_stream(mut self) -> Self {
        if let Some((_, last)) = self.drafts.last_mut() {
            last.header.set(Flag::Last);
        }
        self
    }

    /// Checks every record against the key's role and scope and the limits, then stores them all.
    pub async fn record(mut self, session: &mut Session) -> Result<Vec<Recorded>> {
        // The ids are printed, and checked against the key's scope, as they will be stored.
        let redactor = Redactor::of_process()?;
        self.drafts.iter_mut().for_each(|(_, draft)| redactor.header(&mut draft.header));
        let key = Key::new(session.lookup(Lookup::default()).await?.enrolment.unwrap_or_default())?;
        let cited = self.citations(session).await?;
        self.bind_hidden_values(session, &key, &cited).await?;
        let rows = session.all_or_none(|session| self.push_all(session, &key, cited))?;
        let Receipt { indexes, late, .. } = session.send().await?;
        let stored = rows.into_iter().zip(indexes);
        Ok(stored.map(|(row, index)| Recorded { index, late, ..row }).collect())
    }

    /// Binds what redaction will hide, in each plan and in each command that has a plan.
    ///
    /// Files are not bound, as a line may describe another machine, or a moment that has passed.
    async fn bind_hidden_values(
        &mut self,
        session: &mut Session,
        key: &Key,
        cited: &HashMap<ActionRef, Citations>,
    ) -> Result<()> {
        let with_plan = cited.iter().filter(|(_, citations)| !citations.proposal.is_empty());
        let mut planned: HashSet<ActionRef> = with_plan.map(|(action, _)| action.clone()).collect();
        for (_, draft) in &mut self.drafts {
            let action = ActionRef::of(&draft.header);
            if draft.header.kind() == Kind::Proposal {
                planned.insert(action);
            } else if !planned.contains(&action) {
                continue;
            }
            // A line that the key may not write is refused later, by its number.
            if key.may_write(&draft.header).is_err() {
                continue;
            }
            let ids = draft.header.clone();
            for step in steps_of(draft) {
                session.bind(&ids, step, &Binding::of_hidden_values(step)?).await?;
            }
        }
        Ok(())
    }

    /// Adds each record to the session's stream, with what it cites.
    fn push_all(
        self,
        session: &mut Session,
        key: &Key,
        mut cited: HashMap<ActionRef, Citations>,
    ) -> Result<Vec<Recorded>> {
        let mut rows = Vec::new();
        for (line, mut draft) in self.drafts {
            let kind = draft.header.kind();
            let action = ActionRef::of(&draft.header);
            let reference = (!action.action.is_empty()).then(|| action.to_string());
            let citations = cited.entry(action).or_default();
            if cites(&draft.header) {
                draft.header.proposal = citations.proposal.clone();
            }
            if kind == Kind::Command {
                draft.header.approvals.clone_from(&citations.approvals);
            }
            let allowed = key.may_write(&draft.header).map_err(Error::from);
            let hash = allowed.and_then(|()| session.push(draft));
            let hash = hash.map_err(|error| unwritten(error, &self.name, line))?;
            match kind {
                // It may repeat the plan, whose approvals then still hold. Another plan's never count.
                Kind::Proposal => citations.proposal = Bytes::copy_from_slice(&hash),
                Kind::Approval => citations.approvals.push(Bytes::copy_from_slice(&hash)),
                _ => {}
            }
            rows.push(Recorded { index: 0, line, kind: kind.word(), reference, late: false });
        }
        Ok(rows)
    }

    async fn citations(&self, session: &mut Session) -> Result<HashMap<ActionRef, Citations>> {
        let headers =
            self.drafts.iter().map(|(_, draft)| &draft.header).filter(|header| cites(header));
        let actions: Vec<ActionRef> = headers.map(ActionRef::of).unique().collect();
        let mut cited = HashMap::default();
        for some in actions.chunks(LOOKUP_ITEMS_MAX) {
            let id = |ActionRef { agent, run, action }| ActionId { agent, run, action };
            let lookup =
                Lookup { actions: some.iter().cloned().map(id).collect(), ..Lookup::default() };
            cited.extend(some.iter().cloned().zip(session.lookup(lookup).await?.actions));
        }
        Ok(cited)
    }
}

fn unwritten(error: Error, name: &str, line: u64) -> Error {
    error
        .at(format!("{name}, line {line}"))
        .then("nothing was recorded")
        .because(Reason::BadRecordLine)
}
