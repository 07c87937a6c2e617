//! A policy's guards, which allow, ask about or deny a command by what it does.

use deedbook_proto::{Word, v1::Verb};
use serde::Deserialize;

use super::{
    code::Code,
    level::Remit,
    parts::{Parts, Subject, Use},
};
use crate::touch::{
    pattern::{IdPattern, Overlap, Segments, Selector},
    resource,
    shell::{OpaqueKind, expand_braces},
};

/// What a guard says of a command, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Decision {
    Allow,
    Ask,
    Deny,
}

/// One `[[guard]]` of a policy. Each key that it has must match.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Guard {
    decision: Decision,
    /// What the agent and the approver are told.
    reason: Option<String>,
    #[serde(default)]
    agent: IdPattern,
    #[serde(default)]
    class: IdPattern,
    #[serde(default)]
    environment: IdPattern,
    #[serde(default)]
    tool: IdPattern,
    command: Option<IdPattern>,
    verb: Option<VerbName>,
    resource: Option<ResourcePattern>,
    finding: Option<Code>,
    opaque: Option<OpaqueKind>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct VerbName(Verb);

impl TryFrom<String> for VerbName {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        Verb::from_word(&word).map(Self).ok_or_else(|| {
            let verbs: Vec<_> = Verb::WORDS.iter().map(|(_, word)| *word).collect();
            format!("a verb is one of {}", verbs.join(", "))
        })
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct ResourcePattern(Vec<Selector>);

impl TryFrom<String> for ResourcePattern {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        if name.trim().is_empty() {
            return Err("a guard's resource is empty");
        }
        let selector = |name: String| {
            let is_whole = name.starts_with(['/', '~']) || name.contains(':');
            // A policy has no working folder, so a relative path may be anywhere.
            let relative = name.trim_start_matches("./").trim_start_matches("**/");
            let name = if is_whole { name.clone() } else { format!("file://**/{relative}") };
            Selector::new(resource::normalise(&name, ""))
        };
        // A choice that holds a `/` would otherwise stand for any depth of folders.
        let choices = expand_braces(&name).unwrap_or_else(|| vec![name]);
        Ok(Self(choices.into_iter().map(selector).collect()))
    }
}

/// Whether a key, or a whole guard, matches.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    /// It may, in a part that cannot be read.
    Unread,
    /// It may, by a wildcard, a folder above or an uncertain finding.
    Maybe,
    Yes,
}

impl From<bool> for Fit {
    fn from(is_match: bool) -> Self {
        if is_match { Self::Yes } else { Self::No }
    }
}

impl ResourcePattern {
    fn fit(&self, used: &Use) -> Fit {
        let spellings = [Some(used.uri.clone()), resource::in_home(&used.uri)];
        let fit = |guarded: &Selector, uri: &String| {
            if guarded.matches(uri) {
                return Fit::Yes;
            }
            match Segments::of(guarded).overlap(&Segments::of(&Selector::new(uri.clone()))) {
                Some(Overlap::ByName) => Fit::Maybe,
                Some(Overlap::Inside) if used.descends => Fit::Maybe,
                _ => Fit::No,
            }
        };
        let spellings = spellings.iter().flatten();
        let fits = spellings.flat_map(|uri| self.0.iter().map(move |guarded| fit(guarded, uri)));
        let in_other_home = in_other_home(&used.uri);
        let hidden = self.0.iter().filter(|it| it.uri().starts_with("file://~/."));
        let doubts = hidden.filter_map(|it| Some(fit(it, in_other_home.as_ref()?).min(Fit::Maybe)));
        fits.chain(doubts).max().unwrap_or(Fit::No)
    }
}

/// The `~` spelling that a hidden file would have if its folder were a home. A record does not say
/// where that is, and a service's may be anywhere.
fn in_other_home(uri: &str) -> Option<String> {
    let is_elsewhere = uri.starts_with("file:///") && resource::in_home(uri).is_none();
    uri.find("/.").filter(|_| is_elsewhere).map(|start| format!("file://~{}", &uri[start..]))
}

/// What the guards say of a whole command.
#[derive(Clone, Debug)]
pub(crate) struct Ruling {
    pub decision: Decision,
    /// Which guard says so, and why.
    pub reason: String,
    /// False if the command only may be what the guard is about.
    pub is_certain: bool,
}

/// A command that the guards are to judge.
pub(crate) struct Guarded<'a> {
    pub remit: &'a Remit,
    pub parts: &'a Parts,
    /// Its findings, each with whether it is uncertain.
    pub findings: &'a [(Code, bool)],
}

impl Guard {
    pub fn asks_of_findings(&self) -> bool {
        self.finding.is_some()
    }

    fn fit(&self, command: &Guarded, subject: &Subject) -> Fit {
        let Remit { agent, class, environment } = command.remit;
        let is_of_work = self.agent.matches(agent)
            && self.class.matches(class)
            && self.environment.matches(environment)
            && self.tool.matches(&command.parts.tool)
            && self.opaque.is_none_or(|kind| subject.unread == Some(kind));
        if !is_of_work {
            return Fit::No;
        }
        let otherwise = if subject.unread.is_some() { Fit::Unread } else { Fit::No };
        let used = subject.used.as_ref();
        let keys = [
            self.command.as_ref().map(|it| self.command_fit(it, subject).max(otherwise)),
            self.verb.map(|verb| used.map_or(otherwise, |used| (used.verb == verb.0).into())),
            self.resource.as_ref().map(|it| used.map_or(otherwise, |used| it.fit(used))),
            self.finding.map(|code| finding_fit(code, command.findings).max(otherwise)),
        ];
        keys.into_iter().flatten().min().unwrap_or(Fit::Yes)
    }

    /// A guard that allows takes a command only as it is written.
    fn command_fit(&self, pattern: &IdPattern, subject: &Subject) -> Fit {
        let tried = if self.decision == Decision::Allow { 1 } else { usize::MAX };
        subject.spellings.iter().take(tried).any(|text| pattern.matches(text)).into()
    }

    fn ruling(&self, line: usize, fit: Fit, parts: &Parts) -> Ruling {
        let says = match self.decision {
            Decision::Allow => "allows",
            Decision::Ask => "asks about",
            Decision::Deny => "denies",
        };
        let guard = format!("the guard on line {line} {says}");
        let mut reason = match fit {
            Fit::Yes => format!("{guard} it"),
            Fit::Unread => format!("it may do what {guard}, as {}", parts.why_unread),
            _ => format!("it may do what {guard}"),
        };
        if let Some(own) = &self.reason {
            reason = format!("{reason}: {own}");
        }
        let is_certain = fit == Fit::Yes;
        let decision = if is_certain { self.decision } else { Decision::Ask };
        Ruling { decision, reason, is_certain }
    }
}

fn finding_fit(code: Code, findings: &[(Code, bool)]) -> Fit {
    let same = findings.iter().filter(|(own, _)| *own == code);
    let fits = same.map(|(_, is_uncertain)| if *is_uncertain { Fit::Maybe } else { Fit::Yes });
    fits.max().unwrap_or(Fit::No)
}

/// Judges each part of a command by the first guard that matches it. The strictest word holds, and
/// the command is allowed only if every part is. `None` leaves it to the rules.
pub(crate) fn judge(guards: &[(usize, Guard)], command: &Guarded) -> Option<Ruling> {
    let of_part = |subject| judge_part(guards, command, subject);
    let mut rulings: Vec<Option<Ruling>> = command.parts.read.iter().map(of_part).collect();
    let is_allowed =
        |it: &Option<Ruling>| it.as_ref().is_some_and(|it| it.decision == Decision::Allow);
    if let Some(unread) = &command.parts.unread {
        // Whoever allows each of its programs by name has accepted that they cannot be read.
        let is_named = |subject: &Subject| {
            let naming = guards.iter().filter(|(_, guard)| guard.command.is_some());
            let mut allowing = naming.filter(|(_, guard)| guard.decision == Decision::Allow);
            allowing.any(|(_, guard)| guard.fit(command, subject) == Fit::Yes)
        };
        if command.parts.read.is_empty() || !command.parts.read.iter().all(is_named) {
            rulings.push(of_part(unread));
        }
    }
    let is_all_allowed = rulings.iter().all(is_allowed);
    rulings.extend(command.parts.guesses.iter().map(of_part));
    let binding = rulings.into_iter().flatten();
    let binding = binding.filter(|it| is_all_allowed || it.decision != Decision::Allow);
    binding.max_by_key(|it| (it.decision, it.is_certain))
}

/// A guard that only may match makes the part wait for a person, unless a later one denies it.
fn judge_part(guards: &[(usize, Guard)], command: &Guarded, subject: &Subject) -> Option<Ruling> {
    let mut doubt = None;
    for (line, guard) in guards {
        let fit = guard.fit(command, subject);
        let ruling = || guard.ruling(*line, fit, command.parts);
        match (fit, guard.decision) {
            (Fit::Yes, Decision::Allow) if doubt.is_some() => break,
            (Fit::Yes, _) => return Some(ruling()),
            (Fit::Maybe, Decision::Ask) | (Fit::Maybe | Fit::Unread, Decision::Deny) => {
                doubt.get_or_insert_with(ruling);
            }
            _ => {}
        }
    }
    doubt
}
