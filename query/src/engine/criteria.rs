//! An export's filter, fixed so that it means the same whenever it is read.

use std::fmt;

use deedbook_proto::v1::Header;
use serde::{Deserialize, Serialize};

use crate::{
    engine::query::Query,
    error::QueryError,
    model::level::Remit,
    time,
    touch::{pattern::Selector, resource},
};

const TEXT_BYTES_MAX: usize = 4096;

/// An export's filter, with its times fixed. An unknown field is refused, as a verifier that
/// skipped it would rerun another filter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Criteria {
    /// The agent's id.
    pub agent: Option<String>,
    /// The run's id.
    pub run: Option<String>,
    /// The class of action, such as `shell` or `deploy`.
    pub class: Option<String>,
    /// Where it acted, such as `prod`.
    pub environment: Option<String>,
    /// From this time, in microseconds since 1970.
    pub since: Option<i64>,
    /// Up to this time, exclusive.
    pub until: Option<i64>,
    /// Only actions that concerned this normalised URI or glob.
    pub resource: Option<String>,
    /// Only actions with a command that could not be read in full.
    pub opaque: bool,
}

fn admits(wanted: &Option<String>, value: &str) -> bool {
    wanted.as_deref().is_none_or(|wanted| wanted == value)
}

impl Criteria {
    /// Takes the filters of a query. Spans such as `2h` count back from `now`.
    pub fn fix(query: &Query, now: i64) -> Result<Self, QueryError> {
        let bound = |name: &str, text: &Option<String>| {
            let parsed = text.as_deref().map(|text| time::parse_past(text, now)).transpose();
            parsed
                .map(|micros| micros.map(|micros| time::timestamp(micros).as_microsecond()))
                .map_err(|error| QueryError::BadQuery(format!("{name}: {error}")))
        };
        let criteria = Self {
            agent: query.agent.clone(),
            run: query.run.clone(),
            class: query.class.clone(),
            environment: query.environment.clone(),
            since: bound("since", &query.since)?,
            until: bound("until", &query.until)?,
            resource: query.resource.as_deref().map(|name| resource::normalise(name, "")),
            opaque: query.opaque == Some(true),
        };
        if let Some((name, _)) = criteria.texts().find(|(_, text)| text.len() > TEXT_BYTES_MAX) {
            let cause = format!("{name} is past the limit of {TEXT_BYTES_MAX} bytes");
            return Err(QueryError::BadQuery(cause));
        }
        match criteria.since.zip(criteria.until) {
            Some((since, until)) if since >= until => {
                Err(QueryError::BadQuery("since must be earlier than until".into()))
            }
            _ => Ok(criteria),
        }
    }

    /// As [`Self::fix`], with this filter in place of what `query` leaves unsaid.
    pub fn overridden_by(&self, query: &Query, now: i64) -> Result<Self, QueryError> {
        let own = self.query();
        let query = query.clone();
        let merged = Query {
            agent: query.agent.or(own.agent),
            run: query.run.or(own.run),
            class: query.class.or(own.class),
            environment: query.environment.or(own.environment),
            since: query.since.or(own.since),
            until: query.until.or(own.until),
            resource: query.resource.or(own.resource),
            opaque: Some(self.opaque || query.opaque == Some(true)),
            ..Query::default()
        };
        Self::fix(&merged, now)
    }

    /// Whether it names an agent or a run.
    pub fn names_any(&self) -> bool {
        self.agent.is_some() || self.run.is_some()
    }

    /// Whether a header has the agent and the run.
    pub(crate) fn names(&self, header: &Header) -> bool {
        admits(&self.agent, &header.agent) && admits(&self.run, &header.run)
    }

    /// Whether a header has the agent, the run, the class and the environment.
    pub(crate) fn labels(&self, header: &Header) -> bool {
        self.names(header)
            && admits(&self.class, &header.class)
            && admits(&self.environment, &header.environment)
    }

    pub(crate) fn has_in_period(&self, time: i64) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }

    /// Lengthens the period to include a time.
    pub(crate) fn widen_period(&mut self, time: i64) {
        self.since = self.since.map(|since| since.min(time));
        self.until = self.until.map(|until| until.max(time.saturating_add(1)));
    }

    /// Drops a class or an environment that a remit does not have.
    pub(crate) fn widen_labels(&mut self, remit: &Remit) {
        self.class.take_if(|class| *class != remit.class);
        self.environment.take_if(|environment| *environment != remit.environment);
    }

    /// Whether it filters by content, and so cannot be rerun over headers.
    pub fn asks_of_content(&self) -> bool {
        self.resource.is_some() || self.opaque
    }

    /// True only if every action that passes `other` passes this too.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let allows = |own: &Option<String>, other: &Option<String>| own.is_none() || own == other;
        let is_below = |(own, other): (String, String)| {
            Selector::new(own).matches(Selector::new(other).root())
        };
        allows(&self.agent, &other.agent)
            && allows(&self.run, &other.run)
            && allows(&self.class, &other.class)
            && allows(&self.environment, &other.environment)
            && self.since <= other.since
            && other.until.unwrap_or(i64::MAX) <= self.until.unwrap_or(i64::MAX)
            && (other.opaque || !self.opaque)
            && (allows(&self.resource, &other.resource)
                || self.resource.clone().zip(other.resource.clone()).is_some_and(is_below))
    }

    /// The same filter, for a question.
    pub fn query(&self) -> Query {
        let written = |micros: Option<i64>| micros.map(|it| time::timestamp(it).to_string());
        Query {
            agent: self.agent.clone(),
            run: self.run.clone(),
            class: self.class.clone(),
            environment: self.environment.clone(),
            since: written(self.since),
            until: written(self.until),
            resource: self.resource.clone(),
            opaque: self.opaque.then_some(true),
            ..Query::default()
        }
    }

    fn texts(&self) -> impl Iterator<Item = (&'static str, String)> {
        let Query { agent, run, class, environment, since, until, resource, .. } = self.query();
        let names = ["agent", "run", "class", "environment", "since", "until", "resource"];
        let texts = [agent, run, class, environment, since, until, resource];
        names.into_iter().zip(texts).filter_map(|(name, text)| Some((name, text?)))
    }
}

impl fmt::Display for Criteria {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<_> = self.texts().map(|(name, it)| format!("{name} `{it}`")).collect();
        if self.opaque {
            parts.push("opaque commands".to_owned());
        }
        if parts.is_empty() { f.write_str("everything") } else { f.write_str(&parts.join(", ")) }
    }
}
