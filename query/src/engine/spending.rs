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

    fn dearest(&self) -> Option<&Record> {
        let priced = self.streamed().iter().chain(self.dearest.as_deref());
        priced.filter(|it| it.header.cost.is_some()).max_by_key(|it| it.header.cost)
    }

    /// The statement that covers most of the run.
    fn fullest(&self, view: &View) -> Result<Option<&Record>, QueryError> {
        let mut fullest = self.latest.as_deref();
        for statement in self.streamed() {
            if Tokens::of(view, Some(statement))?.input >= Tokens::of(view, fullest)?.input {
                fullest = Some(statement);
            }
        }
        Ok(fullest)
    }

    /// The greatest cost that the host has stated, in millionths of a US dollar.
    pub fn stated_cost(&self) -> Option<u64> {
        self.dearest()?.header.cost
    }

    /// The stated cost, and the tokens that have been used since at these prices.
    pub fn model_cost(&self, view: &View, prices: Prices) -> Result<ModelCost, QueryError> {
        let of_all = Tokens::of(view, self.fullest(view)?)?.at(prices);
        let of_stated = Tokens::of(view, self.dearest())?.at(prices);
        let estimate = of_all.saturating_sub(of_stated);
        let cost = Cost(self.stated_cost().unwrap_or(0).saturating_add(estimate));
        Ok(ModelCost { cost, is_estimated: estimate > 0 })
    }

    /// The tokens that went into the model, and those that came out.
    pub fn tokens(&self, view: &View) -> Result<[Option<u64>; 2], QueryError> {
        let Some(fullest) = self.fullest(view)? else { return Ok([None; 2]) };
        let labels = view.details(fullest)?.0.labels;
        Ok(marks::TOKEN_LABELS.map(|label| labels.get(label)?.parse().ok()))
    }
}
