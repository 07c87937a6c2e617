//! What a run's model has used: its tokens, and what they cost.

use deedbook_proto::v1::Kind;

use super::view::View;
use crate::{
    error::QueryError,
    model::{
        governance::Grade,
        marks,
        policy::{Cost, Prices},
        record::Record,
    },
};

/// The totals that a run's host has stated. Each statement covers the run from its start.
#[derive(Default)]
pub(crate) struct Spending {
    /// The first statement of the greatest cost.
    dearest: Option<Box<Record>>,
    latest: Option<Box<Record>>,
    /// Those of streams, which the two fields above leave out.
    streamed: Vec<Record>,
    /// What single turns of streams have used.
    turns: Vec<Record>,
}

/// What a run has used, as far as its host says.
pub(crate) struct Totals {
    /// The tokens that went into the model, and those that came out.
    pub tokens: [Option<u64>; 2],
    /// In millionths of a US dollar.
    pub cost: Option<u64>,
    /// They rest on streams, and nothing shows that those cover just this run.
    pub is_in_doubt: bool,
}

/// What counts against a run's cap for its model.
#[derive(Clone, Copy, Default)]
pub(crate) struct ModelCost {
    pub cost: Cost,
    /// Some of it is the price of tokens for which the host stated no cost.
    pub is_estimated: bool,
}

impl ModelCost {
    /// What to add to a sentence that gives this cost.
    pub fn remark(self) -> &'static str {
        match self.is_estimated {
            true => "; its host states no cost for some tokens, which count at the rule's `prices`",
            false => "",
        }
    }
}

/// The counts of a statement. Cached tokens are among those that went in.
#[derive(Default)]
struct Tokens {
    input: u64,
    cached: u64,
    output: u64,
}

impl Tokens {
    fn of(view: &View, statement: Option<&Record>) -> Result<Self, QueryError> {
        let Some(statement) = statement else { return Ok(Self::default()) };
        let labels = view.details(statement)?.0.labels;
        let count = |label: &str| labels.get(label).and_then(|it| it.parse().ok()).unwrap_or(0);
        let [input, output] = marks::TOKEN_LABELS.map(count);
        Ok(Self { input, cached: count(marks::CACHED_TOKENS_LABEL), output })
    }

    fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            cached: self.cached.saturating_add(other.cached),
            output: self.output.saturating_add(other.output),
        }
    }

    fn at(&self, prices: Prices) -> u64 {
        let priced = [
            (self.input.saturating_sub(self.cached), prices.input),
            (self.cached, prices.cached_input),
            (self.output, prices.output),
        ];
        let costs =
            priced.map(|(count, price)| u128::from(count) * u128::from(price.0) / 1_000_000);
        u64::try_from(costs.iter().sum::<u128>()).unwrap_or(u64::MAX)
    }
}

impl Spending {
    /// Takes in a record of the run, if it is such a statement.
    pub fn add(&mut self, record: &Record, grade: Grade) {
        let header = &record.header;
        if !marks::is_usage(header) || header.kind() != Kind::Context || grade != Grade::Imported {
            return;
        }
        if header.check == marks::STREAMED_USAGE {
            return self.streamed.push(record.clone());
        }
        if header.check == marks::TURN_USAGE {
            return self.turns.push(record.clone());
        }
        if header.cost > self.dearest.as_ref().and_then(|it| it.header.cost) {
            self.dearest = Some(Box::new(record.clone()));
        }
        let order = |record: &Record| (record.time(), record.index);
        if self.latest.as_deref().is_none_or(|latest| order(latest) < order(record)) {
            self.latest = Some(Box::new(record.clone()));
        }
    }

    /// The statements of streams, unless the run is known to be a fork.
    fn streamed(&self) -> &[Record] {
        match &self.latest {
            Some(latest) if latest.header.check == marks::FORK_USAGE => &[],
            _ => &self.streamed,
        }
    }

    /// The statement that covers most of the run.
    fn fullest(&self, view: &View) -> Result<Option<&Record>, QueryError> {
        let mut fullest = self.latest.as_deref();
        for statement in self.streamed() {
            let tokens = Tokens::of(view, Some(statement))?;
            if fullest.is_none() || tokens.input > Tokens::of(view, fullest)?.input {
                fullest = Some(statement);
            }
        }
        Ok(fullest)
    }

    /// Whether a transcript or a hook has counted all that the run's streams have.
    pub fn covers_streams(&self, view: &View) -> Result<bool, QueryError> {
        let is_fork = self.latest.as_ref().is_some_and(|it| it.header.check == marks::FORK_USAGE);
        let is_streamed = |it: &Record| it.header.check == marks::STREAMED_USAGE;
        let has_both = self.latest.is_some() && !self.streamed.is_empty();
        Ok(is_fork || has_both && !self.fullest(view)?.is_some_and(is_streamed))
    }

    /// Whether any stream has stated the run's tokens.
    pub fn has_streams(&self) -> bool {
        !self.streamed.is_empty()
    }

    /// Whether a transcript or a hook has counted the run's tokens since a record was stored.
    pub fn is_counted_after(&self, record: &Record) -> bool {
        self.latest.as_ref().is_some_and(|latest| latest.index > record.index)
    }

    /// The sum of the turns that are on record, if a stream states more than that. The rest was used
    /// by a fork's parent, or in turns that the ledger lacks.
    fn own_tokens(&self, view: &View) -> Result<Option<Tokens>, QueryError> {
        if self.turns.is_empty() || self.covers_streams(view)? {
            return Ok(None);
        }
        let mut own = Tokens::default();
        for turn in &self.turns {
            own = own.plus(Tokens::of(view, Some(turn))?);
        }
        let of_transcript = Tokens::of(view, self.latest.as_deref())?;
        if of_transcript.input > own.input {
            own = of_transcript;
        }
        let stated = Tokens::of(view, self.fullest(view)?)?;
        Ok(Some(own).filter(|own| own.input < stated.input))
    }

    /// The run's tokens, and the statement of its greatest cost.
    fn settled(&self, view: &View) -> Result<(Tokens, Option<&Record>), QueryError> {
        if let Some(own) = self.own_tokens(view)? {
            return Ok((own, self.dearest.as_deref()));
        }
        let priced = self.streamed().iter().chain(self.dearest.as_deref());
        let dearest = priced.filter(|it| it.header.cost.is_some()).max_by_key(|it| it.header.cost);
        Ok((Tokens::of(view, self.fullest(view)?)?, dearest))
    }

    /// The stated cost, and the tokens that have been used since at these prices.
    pub fn model_cost(&self, view: &View, prices: Prices) -> Result<ModelCost, QueryError> {
        let (tokens, dearest) = self.settled(view)?;
        let estimate = tokens.at(prices).saturating_sub(Tokens::of(view, dearest)?.at(prices));
        let stated = dearest.and_then(|it| it.header.cost).unwrap_or(0);
        Ok(ModelCost { cost: Cost(stated.saturating_add(estimate)), is_estimated: estimate > 0 })
    }

    pub fn totals(&self, view: &View) -> Result<Totals, QueryError> {
        let (tokens, dearest) = self.settled(view)?;
        let is_stated = match self.fullest(view)? {
            Some(fullest) => view.details(fullest)?.0.labels.contains_key(marks::TOKEN_LABELS[0]),
            None => false,
        };
        let do_turns_add_up = !self.turns.is_empty() && self.own_tokens(view)?.is_none();
        Ok(Totals {
            tokens: [tokens.input, tokens.output].map(|count| is_stated.then_some(count)),
            cost: dearest.and_then(|it| it.header.cost),
            is_in_doubt: !self.streamed.is_empty()
                && !self.covers_streams(view)?
                && !do_turns_add_up,
        })
    }
}
