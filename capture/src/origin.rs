//! Stating on a run's records whose it is and where it ran.

use std::{
    env,
    path::{self, Path},
};

use deedbook_proto::{
    stream::Draft,
    v1::{Details, Header, Kind, Outcome, RunDetails, details::Body},
};
use deedbook_query::{
    marks,
    origin::{BRANCH_LABEL, MACHINE_LABEL, REPOSITORY_LABEL, repository_name},
};
use deedbook_sdk::{
    drafts::draft,
    origin::{self, Checkout, fitted},
};

use crate::actor::stated;

/// The variables that move agents' folders, each with that folder within the one that it names.
const HOME_VARIABLES: [(&str, &str); 8] = [
    ("CLAUDE_CONFIG_DIR", ""),
    ("CODEX_HOME", ""),
    ("COPILOT_HOME", ""),
    ("GEMINI_CLI_HOME", ".gemini"),
    ("HERMES_HOME", ""),
    ("OPENCLAW_STATE_DIR", ""),
    ("PI_CODING_AGENT_DIR", ""),
    ("XDG_DATA_HOME", "opencode"),
];

/// The person and the machine, as far as the operator names them.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The person that the agent acts for.
    pub person: Option<String>,
    /// The machine that it runs on.
    pub machine: Option<String>,
    /// What the hooks call this machine, for a run that took place here.
    pub hooks_machine: Option<String>,
}

/// What this machine can tell of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    /// The run is going on here.
    Live,
    /// It ran here, and its checkout may be on another branch by now.
    Past,
    /// It may have run anywhere.
    Elsewhere,
}

impl Presence {
    /// Where the runs in a file took place. Agents keep their history in hidden folders of the user's
    /// home, or where a variable says. A file that lies anywhere else may have come from anyone.
    pub fn of_file(path: &Path) -> Self {
        let Some(path) = path::absolute(path).ok().filter(|path| path.iter().all(|it| it != ".."))
        else {
            return Self::Elsewhere;
        };
        let below_home =
            dirs::home_dir().and_then(|home| path.strip_prefix(home).ok()?.iter().next());
        let is_hidden = below_home.is_some_and(|top| top.as_encoded_bytes().starts_with(b"."));
        let mut named = HOME_VARIABLES
            .into_iter()
            .filter_map(|(name, inner)| Some(Path::new(&variable(name)?).join(inner)));
        if is_hidden || named.any(|home| path.starts_with(home)) {
            Self::Past
        } else {
            Self::Elsewhere
        }
    }
}

fn variable(name: &str) -> Option<String> {
    stated(env::var(name).ok())
}

/// Makes a record that the run in `ids` goes on here, in this process's working folder.
pub(crate) fn of_run_here(ids: &Header, outcome: Outcome, origin: &Origin) -> Draft {
    let header = Header {
        outcome: outcome.into(),
        action: String::new(),
        class: String::new(),
        check: String::new(),
        ..ids.clone()
    };
    let mut details = Details::default();
    if let Ok(cwd) = env::current_dir() {
        details.labels.insert("cwd".into(), cwd.to_string_lossy().into_owned());
    }
    let mut record = draft(&header, Kind::Run, Some(Body::Run(RunDetails::default())), details);
    origin.stamp(&mut record, Presence::Live);
    record
}

impl Origin {
    /// Completes a run's own record, unless that is of its end. What its source says stays.
    pub(crate) fn stamp(&self, draft: &mut Draft, presence: Presence) {
        let is_end = draft.header.outcome() == Outcome::Ended;
        let Some(Body::Run(run)) = draft.details.body.as_mut().filter(|_| !is_end) else { return };
        let labels = &mut draft.details.labels;
        let mut person = stated(self.person.clone());
        let mut machine = stated(self.machine.clone());
        // What the operator says outranks a login name that an exporter found.
        if draft.header.check == marks::TELEMETRY && person.is_some() {
            run.on_behalf_of.clear();
        }
        let mut repository = labels.remove(REPOSITORY_LABEL);
        let mut branch = labels.remove(BRANCH_LABEL);
        if presence != Presence::Elsewhere {
            let checkout = labels.get("cwd").and_then(|cwd| Checkout::around(Path::new(cwd)));
            person = person.or_else(|| origin::person(checkout.as_ref()));
            machine = machine.or_else(|| self.hooks_machine.clone()).or_else(origin::machine);
            repository = repository.or_else(|| checkout.as_ref()?.repository());
            if presence == Presence::Live {
                branch = branch.or_else(|| checkout?.branch());
            }
        }
        if run.on_behalf_of.is_empty() {
            run.on_behalf_of = fitted(person.unwrap_or_default());
        }
        let repository = repository.as_deref().map(repository_name);
        for (label, value) in
            [(MACHINE_LABEL, machine), (REPOSITORY_LABEL, repository), (BRANCH_LABEL, branch)]
        {
            if let Some(value) = value {
                labels.insert(label.to_owned(), fitted(value));
            }
        }
    }
}
