//! Finds the actions that tell of one tool call from several vantages.
//!
//! The MCP proxy, a client and a server each record a call under ids of their own if they do not
//! know the host's, may not write under them, or have to be judged apart. Such an action is an *echo*
//! of the host's. Echoes are found when a question is asked, so the order of the records does not
//! matter, and no key writes for another. Gates and caps never ask, and judge each action as it is.

mod account;

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    ops::ControlFlow,
};

use deedbook_proto::v1::Kind;
use foldhash::{HashMap, HashSet};

use self::account::{Account, Evidence};
use crate::{
    engine::{
        action::{Action, Links},
        chronology::Moment,
        completeness::{Cause, Gap},
        filter::Filter,
        view::View,
    },
    error::QueryError,
    model::{
        action::{ActionRef, Status},
        index::{Tags, Term},
        record::Record,
        scan::Scan,
        tally::Tally,
        vantage::{ERASED_WORD, Vantage, call_in, last_word},
    },
};

/// A tool's calls are paired in blocks of this many, each with the blocks on both sides of it, so
/// that a short answer does not read them all.
const BLOCK_CALLS: usize = 512;

/// An action with a call, as far as its headers tell.
struct Listed {
    reference: ActionRef,
    moment: Moment,
    /// The earliest from which it was recorded.
    vantage: Vantage,
    is_undated: bool,
}

/// The calls of all tools whose names end in one word.
#[derive(Default)]
struct Calls {
    /// They are those whose tools' names have been erased.
    are_erased: bool,
    /// In the order of time. Empty unless they were recorded from several vantages.
    listed: Vec<Listed>,
    positions: HashMap<ActionRef, usize>,
    /// By position, those that have been read.
    accounts: HashMap<usize, Option<Account>>,
    /// For each block that has been paired, the links by position.
    blocks: HashMap<usize, HashMap<usize, Links>>,
}

impl Calls {
    fn list(view: &View, word: &str) -> Result<Self, QueryError> {
        let mut words = vec![word];
        // A call in which a word was masked is indexed as erased, though its copy names its tool.
        if word != ERASED_WORD && view.governance().has_masks() {
            words.push(ERASED_WORD);
        }
        let terms_of = |vantage| words.iter().map(move |word| [Term::call(vantage, word)]);
        let mut vantages = HashSet::default();
        for vantage in Vantage::ALL {
            for terms in terms_of(vantage) {
                let first = view.collect(Scan::terms(&terms), 1, |_| true)?;
                vantages.extend(first.first().map(|_| vantage));
            }
        }
        if vantages.len() < 2 {
            return Ok(Self::default());
        }
        let mut by_action: HashMap<ActionRef, Listed> = HashMap::default();
        for terms in Vantage::ALL.into_iter().flat_map(terms_of) {
            view.scan(Scan::terms(&terms), |record| {
                if let Some(vantage) = Vantage::of(&record.header) {
                    let reference = ActionRef::of(&record.header);
                    let moment = Moment::of(&record);
                    let is_undated = record.header.time == 0;
                    let listed =
                        Listed { reference: reference.clone(), moment, vantage, is_undated };
                    by_action.entry(reference).or_insert(listed);
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        let mut listed = Vec::from_iter(by_action.into_values());
        listed.sort_by_key(|call| call.moment);
        let positions = listed.iter().enumerate().map(|(at, call)| (call.reference.clone(), at));
        Ok(Self {
            are_erased: word == ERASED_WORD,
            positions: positions.collect(),
            listed,
            ..Self::default()
        })
    }

    fn links(&mut self, view: &View, action: &ActionRef) -> Result<Links, QueryError> {
        let Some(&position) = self.positions.get(action) else { return Ok(Links::default()) };
        let block = position / BLOCK_CALLS;
        if !self.blocks.contains_key(&block) {
            let links = self.pair_block(view, block)?;
            self.blocks.insert(block, links);
        }
        Ok(self.blocks[&block].get(&position).cloned().unwrap_or_default())
    }

    fn pair_block(
        &mut self,
        view: &View,
        block: usize,
    ) -> Result<HashMap<usize, Links>, QueryError> {
        let is_near = |at: &usize| (at / BLOCK_CALLS).abs_diff(block) <= 1;
        let all = 0..self.listed.len();
        let near = Vec::from_iter(all.filter(|at| is_near(at) || self.listed[*at].is_undated));
        if near.iter().all(|at| self.listed[*at].vantage == Vantage::Caller) {
            return Ok(HashMap::default());
        }
        for at in &near {
            if !self.accounts.contains_key(at) {
                let action = Action::load(view, self.listed[*at].reference.clone())?;
                let is_copy = action.summary.tally.is_copy();
                self.accounts.insert(*at, Account::of(view, &action)?.filter(|_| !is_copy));
            }
        }
        let accounts = near.iter().filter_map(|at| Some((*at, self.accounts[at].as_ref()?)));
        // Where its masked copy names its tool, an erased call is paired under that.
        let accounts = accounts.filter(|(_, it)| it.is_erased() == self.are_erased);
        Ok(pair(&Vec::from_iter(accounts)))
    }
}

/// Pairs each account with at most one of an earlier vantage, and the surest pairs first. An action
/// gets at most one echo from each vantage.
fn pair(accounts: &[(usize, &Account)]) -> HashMap<usize, Links> {
    let by_position: HashMap<usize, &Account> = accounts.iter().copied().collect();
    let mut links: HashMap<usize, Links> = HashMap::default();
    for vantage in &Vantage::ALL[1..] {
        let is_open = |(at, account): &&(usize, &Account)| {
            account.vantage() < *vantage
                && !account.vantages.contains(vantage)
                && links.get(at).is_none_or(|links| links.echo_of.is_none())
        };
        let originals = Vec::from_iter(accounts.iter().filter(is_open));
        let mut candidates = Vec::new();
        for (echo, account) in accounts.iter().filter(|(_, it)| it.vantage() == *vantage) {
            for (original, earlier) in &originals {
                if let Some(evidence) = account.evidence(earlier) {
                    let distance = account.distance(earlier).filter(|_| evidence != Evidence::Run);
                    // Of the tries below one span, the one that ended as it did is its echo.
                    let is_other_try = evidence == Evidence::Id && account.status != earlier.status;
                    let rank = (is_other_try, distance.unwrap_or(i64::MAX));
                    candidates.push((evidence, rank, *echo, *original));
                }
            }
        }
        candidates.sort_unstable();
        let mut paired = HashSet::default();
        for (evidence, _, echo, original) in candidates {
            if paired.contains(&echo) || !paired.insert(original) {
                continue;
            }
            paired.insert(echo);
            let reference = |at| by_position[&at].reference.clone();
            if evidence == Evidence::Weak {
                links.entry(echo).or_default().may_echo = Some(reference(original));
            } else {
                links.entry(echo).or_default().echo_of = Some(reference(original));
                links.entry(original).or_default().echoes.push(reference(echo));
            }
        }
    }
    links
}

/// Finds echoes for one answer, and remembers them.
pub(crate) struct Echoes<'a> {
    view: &'a View<'a>,
    /// Whether any call was recorded on its way.
    is_needed: OnceCell<bool>,
    by_word: RefCell<HashMap<String, Calls>>,
    /// Names the first action that was met which may be an echo.
    doubt: OnceCell<String>,
    /// Each action that was met which may be an echo, and of which.
    possible: RefCell<BTreeMap<ActionRef, ActionRef>>,
}

impl<'a> Echoes<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        Self {
            view,
            is_needed: OnceCell::new(),
            by_word: RefCell::default(),
            doubt: OnceCell::new(),
            possible: RefCell::default(),
        }
    }

    fn is_needed(&self) -> Result<bool, QueryError> {
        if let Some(is_needed) = self.is_needed.get() {
            return Ok(*is_needed);
        }
        let found = self.view.collect(Scan::terms(&[Term::relayed()]), 1, |_| true)?;
        Ok(*self.is_needed.get_or_init(|| !found.is_empty()))
    }

    fn links_of_call(&self, call: &Record) -> Result<Links, QueryError> {
        let (details, _) = self.view.shown_details(call)?;
        let word = match call_in(&details) {
            Some(step) => last_word(&step.tool),
            None if self.view.is_erased(call, 0) => ERASED_WORD,
            None => return Ok(Links::default()),
        };
        let mut by_word = self.by_word.borrow_mut();
        let calls = match by_word.get_mut(word) {
            Some(calls) => calls,
            None => by_word.entry(word.to_owned()).or_insert(Calls::list(self.view, word)?),
        };
        let reference = ActionRef::of(&call.header);
        let links = calls.links(self.view, &reference)?;
        let is_relayed = Vantage::of(&call.header) != Some(Vantage::Caller);
        if let Some(other) = &links.may_echo {
            self.possible.borrow_mut().insert(reference.clone(), other.clone());
            self.doubt.get_or_init(|| {
                format!(
                    "`{reference}` may be the same call as `{other}`, and counts as another; \
                     `actions` marks each such action"
                )
            });
        } else if word == ERASED_WORD && is_relayed && links.echo_of.is_none() {
            self.doubt.get_or_init(|| {
                format!("`{reference}` is erased, so it may be the same call as another")
            });
        }
        Ok(links)
    }

    /// How an action stands to the others that tell of its call.
    pub fn links(&self, action: &Action) -> Result<Links, QueryError> {
        match action.records.iter().find(|it| Vantage::of(&it.header).is_some()) {
            Some(call) if self.is_needed()? => self.links_of_call(call),
            _ => Ok(Links::default()),
        }
    }

    /// Loads the action that this one is an echo of, if it is one.
    pub fn original(&self, action: &Action) -> Result<Option<Action>, QueryError> {
        let original = self.links(action)?.echo_of;
        original.map(|reference| Action::load(self.view, reference)).transpose()
    }

    /// Finds the one of these actions of which all others are echoes. One that has not run yet may be
    /// what an approver means, and so is never passed over.
    pub fn only_original(&self, references: &[String]) -> Result<Option<Action>, QueryError> {
        let mut originals = Vec::new();
        for reference in references.iter().filter_map(|it| ActionRef::parse(it)) {
            let action = Action::load(self.view, reference)?;
            let original = self.links(&action)?.echo_of;
            let is_echo = original.is_some_and(|it| references.contains(&it.to_string()));
            if !is_echo || !action.summary.tally.ran() {
                originals.push(action);
            }
        }
        Ok(originals.pop().filter(|_| originals.is_empty()))
    }

    /// Makes an action ready for a list, in which `is_listed` says what else there is. It returns
    /// `None` for an echo of a listed action, so that a filter never hides both.
    pub fn fold(
        &self,
        mut action: Action,
        is_listed: impl Fn(&Action) -> Result<bool, QueryError>,
    ) -> Result<Option<Action>, QueryError> {
        if let Some(original) = self.original(&action)?
            && is_listed(&original)?
        {
            return Ok(None);
        }
        action.links = self.links(&action)?;
        for echo in &action.links.echoes {
            self.take_outcome(&mut action.summary.tally, echo)?;
        }
        Ok(Some(action))
    }

    /// Gives an action the outcome of its echo, if it has none, or the echo was refused or failed.
    pub fn take_outcome(&self, own: &mut Tally, echo: &ActionRef) -> Result<(), QueryError> {
        let echo = Action::load(self.view, echo.clone())?.summary.tally;
        let says_more = match (own.status(), echo.status()) {
            (_, Status::Unknown) => false,
            (Status::Unknown, _) => true,
            (Status::Failed, Status::Denied) | (Status::Succeeded, Status::Failed) => true,
            _ => false,
        };
        if says_more {
            *own = echo;
        }
        Ok(())
    }

    /// Finds each echo with its original, if either is of the filter's agent and run.
    pub fn among(&self, filter: &Filter) -> Result<BTreeMap<ActionRef, ActionRef>, QueryError> {
        let mut originals = BTreeMap::new();
        if !self.is_needed()? {
            return Ok(originals);
        }
        let mut terms = filter.of_any_label().terms();
        if terms.is_empty() {
            terms.push(Term::relayed());
        }
        let tags = Tags::of(&[Kind::Proposal, Kind::Command]);
        self.view.scan(Scan { tags, ..Scan::terms(&terms) }, |record| {
            if filter.passes_ids(&record) && Vantage::of(&record.header).is_some() {
                let own = ActionRef::of(&record.header);
                let links = self.links_of_call(&record)?;
                originals.extend(links.echoes.into_iter().map(|echo| (echo, own.clone())));
                originals.extend(links.echo_of.map(|original| (own, original)));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(originals)
    }

    /// Lists each action that was met which may be an echo, with its original if it is one.
    pub fn into_possible(self) -> BTreeMap<ActionRef, ActionRef> {
        self.possible.into_inner()
    }

    /// Says so if an action that was met may be an echo.
    pub fn gap(self) -> Option<Gap> {
        Some(Gap::new(Cause::Unchecked, self.doubt.into_inner()?))
    }
}
