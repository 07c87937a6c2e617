//! Finding the action that made a git commit.

use std::ops::ControlFlow;

use deedbook_proto::v1::{Kind, details::Body};
use regex::Regex;

use crate::{
    engine::{action::Action, filter::Filter, view::View},
    error::QueryError,
    model::{action::ActionRef, index::Tags, scan::Scan},
    touch::shell::simple_commands,
};

/// Git shortens an id to no fewer digits.
const DIGITS_MIN: usize = 7;
const COMMITTING: [&str; 6] = ["commit", "cherry-pick", "revert", "merge", "rebase", "am"];

/// How an action's output shows that it made the commit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    /// It committed, and was the first to name the commit, as `git commit -q; git log -1` is.
    FirstMention,
    /// Git said so, as in `[main 1a2b3c4] Fix the leak`.
    Announced,
}

/// Finds the action that made the commit whose id starts with `id`.
pub(crate) fn maker(view: &View, filter: &Filter, id: &str) -> Result<Action, QueryError> {
    let id = id.trim().to_ascii_lowercase();
    if !(DIGITS_MIN..=64).contains(&id.len()) || !id.bytes().all(|it| it.is_ascii_hexdigit()) {
        let cause = format!("a commit is {DIGITS_MIN} to 64 hexadecimal digits");
        return Err(QueryError::BadQuery(cause));
    }
    let pattern = format!(r"(?m)(^\[.* )?\b({}[0-9a-f]*)\b(\] )?", &id[..DIGITS_MIN]);
    let mention = Regex::new(&pattern).map_err(|error| QueryError::BadQuery(error.to_string()))?;
    let mut mentions = Vec::new();
    let terms = filter.terms();
    view.scan(Scan { tags: Tags::of(&[Kind::Result]), ..Scan::terms(&terms) }, |record| {
        if filter.passes_ids(&record)
            && let Some(Body::Result(result)) = view.shown_details(&record)?.0.body
            && result.output.contains(&id[..DIGITS_MIN])
        {
            let found = mention.captures_iter(&result.output);
            let same = found.filter(|it| it[2].starts_with(&id) || id.starts_with(&it[2]));
            let signs = same.map(|it| match it.get(1).and(it.get(3)) {
                Some(_) => Sign::Announced,
                None => Sign::FirstMention,
            });
            if let Some(sign) = signs.max() {
                mentions.push((record.time(), sign, ActionRef::of(&record.header)));
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    mentions.sort();
    let mut quiet_maker = None;
    for (position, (_, sign, ids)) in mentions.into_iter().enumerate() {
        if sign == Sign::FirstMention && position > 0 {
            continue;
        }
        let action = Action::load(view, ids)?;
        let (commits, is_opaque) = what_it_ran(view, &action)?;
        match sign {
            Sign::Announced if commits || is_opaque => return Ok(action),
            Sign::FirstMention if commits => quiet_maker = Some(action),
            _ => {}
        }
    }
    quiet_maker.ok_or_else(|| {
        let cause = format!("no recorded output shows that an action made the commit {id}");
        QueryError::BadQuery(cause)
    })
}

/// Says whether an action ran a git command that commits, and whether it ran anything opaque.
fn what_it_ran(view: &View, action: &Action) -> Result<(bool, bool), QueryError> {
    let mut commits = false;
    let mut is_opaque = false;
    for record in action.of_kind(Kind::Command) {
        let Some(Body::Command(command)) = view.shown_details(record)?.0.body else { continue };
        commits |= simple_commands(&command.step.unwrap_or_default()).iter().any(|simple| {
            simple.words.first().is_some_and(|program| program == "git")
                && simple.words.iter().any(|word| COMMITTING.contains(&word.as_str()))
        });
        is_opaque |= view.is_opaque(record)?;
    }
    Ok((commits, is_opaque))
}
