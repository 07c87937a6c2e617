//! The filters that every list shares, and the walk over the actions that pass them.

use std::{
    cell::RefCell,
    ops::{ControlFlow, Range},
};

use deedbook_proto::{
    Word,
    v1::{Kind, Verb},
};
use foldhash::HashMap;

use crate::{
    engine::{action::Action, chronology::Moment, query::Query, view::View},
    error::QueryError,
    model::{
        action::ActionRef,
        index::{Manner, Term},
        level::Remit,
        marks,
        record::Record,
        scan::{Scan, Visit},
    },
    time,
    touch::{pattern::Selector, resource},
};

/// The records ahead of a walk that it has already met through their actions, as bits in words.
/// Forgetting them costs only time.
#[derive(Default)]
struct Visited(RefCell<HashMap<u64, u64>>);

impl Visited {
    const WORDS_MAX: usize = 1 << 17;

    fn add(&self, indexes: impl Iterator<Item = u64>) {
        let mut words = self.0.borrow_mut();
        if words.len() > Self::WORDS_MAX {
            words.clear();
        }
        for index in indexes {
            *words.entry(index / 64).or_default() |= 1 << (index % 64);
        }
    }

    fn has(&self, index: u64) -> bool {
        self.0.borrow().get(&(index / 64)).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }
}

/// A query's filters, parsed.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    pub agent: Option<String>,
    pub run: Option<String>,
    class: Option<String>,
    environment: Option<String>,
    time: Range<i64>,
    pub within: Option<Selector>,
    /// Narrows `within`.
    verb: Option<Verb>,
    pub is_opaque_only: bool,
    /// Whether a walk also meets the records that belong to no action, each as one of its own.
    pub has_loose: bool,
    /// Whether one record that passes is enough, whatever the action as a whole is labelled.
    is_by_any_record: bool,
    /// Records below this index do not bring their action into a walk.
    pub from_index: u64,
}

fn passes(wanted: &Option<String>, value: &str) -> bool {
    wanted.as_deref().is_none_or(|wanted| wanted == value)
}

/// Whether the kernel saw all that a record's action did, so that its commands are not opaque.
pub(crate) fn is_observed_in_full(view: &View, record: &Record) -> Result<bool, QueryError> {
    Ok(action_of(view, record.clone())?.summary.tally.is_observed_in_full())
}

/// Reads the action of a record. Outside any action, each record stands alone.
pub(crate) fn action_of(view: &View, record: Record) -> Result<Action, QueryError> {
    let reference = ActionRef::of(&record.header);
    if reference.action.is_empty() {
        Ok(Action::join(view, reference, vec![record]))
    } else {
        Action::load(view, reference)
    }
}

impl Filter {
    pub fn new(query: &Query, now: i64) -> Result<Self, QueryError> {
        let bound = |name: &str, text: &Option<String>, open: i64| match text {
            Some(text) => time::parse_past(text, now)
                .map_err(|error| QueryError::BadQuery(format!("{name}: {error}"))),
            None => Ok(open),
        };
        Ok(Self {
            agent: query.agent.clone(),
            run: query.run.clone(),
            class: query.class.clone(),
            environment: query.environment.clone(),
            time: bound("since", &query.since, i64::MIN)?..bound("until", &query.until, i64::MAX)?,
            within: query
                .resource
                .as_deref()
                .map(|name| Selector::new(resource::normalise(name, ""))),
            is_opaque_only: query.opaque == Some(true),
            ..Self::all()
        })
    }

    pub fn all() -> Self {
        Self {
            agent: None,
            run: None,
            class: None,
            environment: None,
            time: i64::MIN..i64::MAX,
            within: None,
            verb: None,
            is_opaque_only: false,
            has_loose: false,
            is_by_any_record: false,
            from_index: 0,
        }
    }

    pub fn of_remit(remit: &Remit) -> Self {
        let Remit { agent, class, environment } = remit.clone();
        Self {
            agent: Some(agent),
            class: Some(class),
            environment: Some(environment),
            ..Self::all()
        }
    }

    pub fn touching(selector: Selector) -> Self {
        Self { within: Some(selector), ..Self::all() }
    }

    pub fn with_loose(&self) -> Self {
        Self { has_loose: true, ..self.clone() }
    }

    pub fn by_any_record(self) -> Self {
        Self { is_by_any_record: true, ..self }
    }

    pub fn since_index(self, from_index: u64) -> Self {
        Self { from_index, ..self }
    }

    /// Applies the query's `verb`.
    pub fn narrow_to_verb(&mut self, query: &Query) -> Result<(), QueryError> {
        let parse = |word: &str| {
            Verb::from_word(word).ok_or_else(|| {
                let verbs: Vec<_> = Verb::WORDS.iter().map(|(_, word)| *word).collect();
                QueryError::BadQuery(format!("verb: `{word}` is none of {}", verbs.join(", ")))
            })
        };
        self.verb = query.verb.as_deref().map(parse).transpose()?;
        Ok(())
    }

    pub fn passes_verb(&self, manner: Manner) -> bool {
        self.verb.is_none_or(|verb| verb == manner.verb())
    }

    pub fn passes_touch(&self, uri: &str, manner: Manner) -> bool {
        self.passes_verb(manner) && self.within.as_ref().is_none_or(|within| within.matches(uri))
    }

    pub fn asks_of_time(&self) -> bool {
        self.time != (i64::MIN..i64::MAX)
    }

    pub fn at_any_time(&self) -> Self {
        Self { time: i64::MIN..i64::MAX, ..self.clone() }
    }

    pub fn of_any_label(&self) -> Self {
        Self { class: None, environment: None, ..self.clone() }
    }

    /// Whether it asks for both labels and a time. An action can then pass by the labels of one
    /// record and the time of another.
    pub fn is_split(&self) -> bool {
        self.asks_of_time() && (self.class.is_some() || self.environment.is_some())
    }

    pub fn passes_time(&self, time: i64) -> bool {
        self.time.contains(&time)
    }

    pub fn passes_remit(&self, remit: &Remit) -> bool {
        passes(&self.agent, &remit.agent)
            && passes(&self.class, &remit.class)
            && passes(&self.environment, &remit.environment)
    }

    /// Whether it names no more than an agent and a run. Then all of an action's records pass or
    /// none does, and one scan meets them all.
    pub fn names_only_agent_and_run(&self) -> bool {
        self.class.is_none()
            && self.environment.is_none()
            && !self.asks_of_time()
            && !self.is_opaque_only
    }

    pub fn terms(&self) -> Vec<Term> {
        // An empty class or environment has no term.
        let stated = |value: &Option<String>, term: fn(&str) -> Term| {
            value.as_deref().filter(|value| !value.is_empty()).map(term)
        };
        [
            stated(&self.run, Term::run),
            stated(&self.agent, Term::agent),
            stated(&self.class, Term::class),
            stated(&self.environment, Term::environment),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    pub fn scan<'a>(&self, terms: &'a [Term]) -> Scan<'a> {
        Scan { time: self.time.clone(), ..Scan::terms(terms) }
    }

    pub fn passes_ids(&self, record: &Record) -> bool {
        passes(&self.agent, &record.header.agent) && passes(&self.run, &record.header.run)
    }

    pub fn passes_record(&self, record: &Record) -> bool {
        self.passes_ids(record)
            && self.passes_labels(&record.header.class, &record.header.environment, record.time())
    }

    /// An action is in a time window if it started there, or had an effect there. A copy of
    /// another run's action never passes.
    pub fn passes_action(&self, action: &Action) -> bool {
        let is_effect = |record: &&Record| {
            matches!(
                record.header.kind(),
                Kind::Command | Kind::Result | Kind::Egress | Kind::Rollback
            ) || marks::is_observation(&record.header)
        };
        let summary = &action.summary;
        let mut times = [summary.time()]
            .into_iter()
            .chain(action.records.iter().filter(is_effect).map(Record::time));
        !summary.tally.is_copy()
            && times.any(|time| self.passes_labels(summary.class(), summary.environment(), time))
    }

    fn passes_labels(&self, class: &str, environment: &str, time: i64) -> bool {
        passes(&self.class, class)
            && passes(&self.environment, environment)
            && self.time.contains(&time)
    }

    /// Whether the record names what the filter asks of content: a resource, or an opaque command.
    pub fn passes_content(&self, view: &View, record: &Record) -> Result<bool, QueryError> {
        if !self.asks_of_content() {
            return Ok(true);
        }
        let mut is_within = self.within.is_none();
        let is_opaque = view.shown_touches_and_opacity(record, |uri, manner| {
            is_within = is_within || self.passes_touch(uri, manner);
        })?;
        Ok(is_within
            && (!self.is_opaque_only || (is_opaque && !is_observed_in_full(view, record)?)))
    }

    pub fn asks_of_content(&self) -> bool {
        self.within.is_some() || self.is_opaque_only
    }

    /// Whether a walk meets the record's action here. Every action that passes has such a record.
    fn is_candidate(&self, view: &View, record: &Record) -> Result<bool, QueryError> {
        if record.index < self.from_index {
            return Ok(false);
        }
        if self.asks_of_content() {
            return Ok(self.passes_ids(record) && self.passes_content(view, record)?);
        }
        if record.header.action.is_empty() && !self.has_loose {
            return Ok(false);
        }
        if self.is_split() {
            return Ok(self.passes_ids(record) && self.passes_time(record.time()));
        }
        Ok(self.passes_record(record))
    }

    fn terms_of_candidates(&self) -> Vec<Term> {
        // The record that names a resource, or lies in the window, need not state the labels.
        let mut terms = if self.asks_of_content() || self.is_split() {
            self.of_any_label().terms()
        } else {
            self.terms()
        };
        terms.extend(self.is_opaque_only.then(Term::opaque));
        terms
    }

    fn scan_of_candidates<'a>(&'a self, terms: &'a [Term]) -> Scan<'a> {
        let scan = if self.asks_of_content() {
            Scan { within: self.within.as_ref().map(Selector::root), ..Scan::terms(terms) }
        } else {
            self.scan(terms)
        };
        Scan { indexes: self.from_index..u64::MAX, ..scan }
    }

    /// Where an action stands in the order of time: at the record that stands for it, or if that is
    /// no candidate, at the earliest that is.
    fn moment_of(&self, view: &View, action: &Action) -> Result<Option<Moment>, QueryError> {
        if let Some(lead) = action.lead()
            && self.is_candidate(view, lead)?
        {
            return Ok(Some(Moment::of(lead)));
        }
        let mut moments = Vec::new();
        for record in &action.records {
            if self.is_candidate(view, record)? {
                moments.push(Moment::of(record));
            }
        }
        Ok(moments.into_iter().min())
    }

    /// Whether a walk visits this action.
    pub fn lists(&self, view: &View, action: &Action) -> Result<bool, QueryError> {
        Ok(self.moment_of(view, action)?.is_some() && self.passes_action(action))
    }

    /// Visits each action that passes, once, in the order of time, from `start` on.
    pub fn walk_in_time(
        &self,
        view: &View,
        start: Moment,
        mut visit: impl FnMut(Moment, Action) -> Visit,
    ) -> Result<(), QueryError> {
        /// Forgetting an action that was read ahead of its moment costs only reading it again.
        const READ_AHEAD_MAX: usize = 1024;
        let terms = self.terms_of_candidates();
        let visited = Visited::default();
        let is_known = |index| visited.has(index);
        let scan = Scan { is_known: Some(&is_known), ..self.scan_of_candidates(&terms) };
        let mut read_ahead: HashMap<u64, Action> = HashMap::default();
        view.scan_in_time(&scan, start, &|record| self.is_candidate(view, record), |record| {
            let here = Moment::of(&record);
            let action = match read_ahead.remove(&here.index) {
                Some(action) => action,
                None if visited.has(here.index) => return Ok(ControlFlow::Continue(())),
                None => action_of(view, record)?,
            };
            let moment = self.moment_of(view, &action)?.unwrap_or(here);
            let indexes = action.records.iter().map(|record| record.index);
            visited.add(indexes.filter(|index| *index != moment.index));
            if moment == here && (self.is_by_any_record || self.passes_action(&action)) {
                return visit(moment, action);
            }
            if moment > here && read_ahead.len() < READ_AHEAD_MAX {
                read_ahead.insert(moment.index, action);
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// Visits each action that passes, once, with the index of its first candidate record, from
    /// `start` on. That index needs no other state, so a walk can stop and resume at it.
    pub fn walk(
        &self,
        view: &View,
        start: u64,
        mut visit: impl FnMut(u64, Action) -> Visit,
    ) -> Result<(), QueryError> {
        let terms = self.terms_of_candidates();
        let mut scan = self.scan_of_candidates(&terms);
        let visited = Visited::default();
        let is_known = |index| visited.has(index);
        scan.indexes.start = start.max(self.from_index);
        scan.is_known = Some(&is_known);
        view.scan(scan, |record| {
            if !self.is_candidate(view, &record)? {
                return Ok(ControlFlow::Continue(()));
            }
            let index = record.index;
            let action = action_of(view, record)?;
            visited.add(
                action.records.iter().map(|record| record.index).filter(|other| *other > index),
            );
            for earlier in action.records.iter().take_while(|earlier| earlier.index < index) {
                if self.is_candidate(view, earlier)? {
                    return Ok(ControlFlow::Continue(()));
                }
            }
            if self.is_by_any_record || self.passes_action(&action) {
                visit(index, action)
            } else {
                Ok(ControlFlow::Continue(()))
            }
        })
    }
}
