//! The counts that tie an export to its ledger: what was selected, what was left out, and what no
//! rule of the policy covers.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use crate::text::counted;

/// So that a manifest stays small, however many classes there are.
const GROUPS_MAX: usize = 200;
const GROUPS_IN_A_NOTE: usize = 8;

/// The actions of one class in one environment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Group {
    /// The class. It is `None`, as the environment is, in the group of all that is not named.
    pub class: Option<String>,
    /// The environment.
    pub environment: Option<String>,
    /// How many the filter selects.
    pub selected: u64,
    /// How many it leaves out.
    pub left_out: u64,
    /// How many of those lie in the period.
    pub left_out_in_period: u64,
    /// How many in the period, selected or not, had no rule when they were stored.
    pub no_rule: u64,
}

/// Every action that the exporter may see, counted by class and environment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Census(Vec<Group>);

/// A class and an environment, or `None` for the actions that are counted without them.
pub(super) type Labels = Option<(String, String)>;

impl Group {
    pub(super) fn add(&mut self, other: &Self) {
        self.selected = self.selected.saturating_add(other.selected);
        self.left_out = self.left_out.saturating_add(other.left_out);
        self.left_out_in_period = self.left_out_in_period.saturating_add(other.left_out_in_period);
        self.no_rule = self.no_rule.saturating_add(other.no_rule);
    }

    /// Says which actions these are, to follow a count in a sentence.
    fn description(&self) -> String {
        let (Some(class), Some(environment)) = (&self.class, &self.environment) else {
            return "not named here".into();
        };
        let stated = |noun, label: &str| match label {
            "" => format!("no {noun}"),
            _ => format!("{noun} `{label}`"),
        };
        format!("of {} in {}", stated("class", class), stated("environment", environment))
    }
}

impl Census {
    /// Puts first what an auditor most needs to see: actions of the period that are left out.
    pub(super) fn new(mut counts: BTreeMap<Labels, Group>) -> Self {
        let mut unnamed = counts.remove(&None).unwrap_or_default();
        let mut groups = Vec::new();
        for (labels, group) in counts {
            let (class, environment) = labels.unzip();
            groups.push(Group { class, environment, ..group });
        }
        groups.sort_by_key(|group| Reverse((group.left_out_in_period, group.selected)));
        for beyond in groups.split_off(groups.len().min(GROUPS_MAX)) {
            unnamed.add(&beyond);
        }
        if unnamed != Group::default() {
            groups.push(unnamed);
        }
        Self(groups)
    }

    /// The counts of each class and environment.
    pub fn groups(&self) -> &[Group] {
        &self.0
    }

    /// The sums over all groups.
    pub fn total(&self) -> Group {
        let mut total = Group::default();
        for group in &self.0 {
            total.add(group);
        }
        total
    }

    /// A sentence on what was left out, and one on what no rule covers, where there is any.
    pub(super) fn notes(&self) -> Vec<String> {
        let total = self.total();
        let mut notes = Vec::new();
        if total.left_out_in_period > 0 {
            let actions = counted(total.left_out_in_period, "action");
            let listed = self.list(|group| group.left_out_in_period);
            notes.push(format!("the filter left out {actions} in the period: {listed}"));
        }
        if total.left_out > total.left_out_in_period {
            let outside = |group: &Group| group.left_out - group.left_out_in_period;
            let actions = counted(outside(&total), "action");
            let listed = self.list(outside);
            notes.push(format!("the filter left out {actions} outside the period: {listed}"));
        }
        if total.no_rule > 0 {
            let actions = counted(total.no_rule, "action");
            let listed = self.list(|group| group.no_rule);
            notes.push(format!(
                "no rule of the policy covers {actions} in the period, so no approval or check was required: {listed}"
            ));
        }
        notes
    }

    fn list(&self, count: impl Fn(&Group) -> u64) -> String {
        let mut groups = self.0.iter().filter(|group| count(group) > 0);
        let named = groups.by_ref().take(GROUPS_IN_A_NOTE);
        let mut items: Vec<_> =
            named.map(|group| format!("{} {}", count(group), group.description())).collect();
        if let more @ 1.. = groups.map(&count).sum::<u64>() {
            items.push(format!("and {more} more"));
        }
        items.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_labels_is_cut_short_and_still_counted() {
        let one = Group { left_out: 1, left_out_in_period: 1, ..Group::default() };
        let labels = |number| Some((format!("class-{number}"), String::new()));
        let census = Census::new((0..1000).map(|number| (labels(number), one.clone())).collect());
        assert_eq!(census.groups().len(), GROUPS_MAX + 1);
        assert_eq!(census.total().left_out, 1000);
        assert!(census.notes()[0].ends_with("and 992 more"));
    }
}
