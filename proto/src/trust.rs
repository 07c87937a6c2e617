//! Trust files, in the C2SP `tlog-policy` format: which logs, which witnesses, and how many.

use std::str::FromStr;

use crate::{
    cosigner::WitnessKey,
    note::{KeyUse, NoteKey},
};

/// Of logs, of witnesses and of groups, each.
const ITEMS_MAX: usize = 256;
const LISTED_TWICE: &str = "this public key is listed twice";

/// What is wrong with a trust file, and on which line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct TrustError {
    line: usize,
    cause: String,
}

/// A party that cosigns checkpoints.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Witness {
    /// Its name in the trust file.
    pub name: String,
    /// The key that it cosigns with.
    pub key: WitnessKey,
    /// Where it is asked to cosign.
    pub url: Option<String>,
    /// Where it serves the checkpoints that it last cosigned. Unless stated, that is `url`.
    pub monitoring_url: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Party {
    Witness(Box<Witness>),
    /// Members are positions of earlier parties.
    Group {
        name: String,
        threshold: usize,
        members: Vec<usize>,
    },
}

/// A parsed trust file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trust {
    logs: Vec<NoteKey>,
    parties: Vec<Party>,
    quorum: Option<usize>,
}

impl Party {
    fn name(&self) -> &str {
        match self {
            Self::Witness(witness) => &witness.name,
            Self::Group { name, .. } => name,
        }
    }
}

impl Trust {
    /// The log keys that are trusted.
    pub fn logs(&self) -> &[NoteKey] {
        &self.logs
    }

    /// The witnesses that it lists.
    pub fn witnesses(&self) -> impl Iterator<Item = &Witness> {
        self.parties.iter().filter_map(|party| match party {
            Party::Witness(witness) => Some(&**witness),
            Party::Group { .. } => None,
        })
    }

    /// Whether a checkpoint needs cosignatures.
    pub fn demands_quorum(&self) -> bool {
        self.quorum.is_some()
    }

    /// Whether the witnesses that `vouch` make a quorum. True if none is demanded.
    pub fn is_quorum(&self, vouch: impl Fn(&Witness) -> bool) -> bool {
        let mut met: Vec<bool> = Vec::new();
        for party in &self.parties {
            met.push(match party {
                Party::Witness(witness) => vouch(witness),
                Party::Group { threshold, members, .. } => {
                    members.iter().filter(|member| met[**member]).count() >= *threshold
                }
            });
        }
        self.quorum.is_none_or(|quorum| met[quorum])
    }

    fn position(&self, name: &str) -> Result<usize, String> {
        let position = self.parties.iter().position(|party| party.name() == name);
        position.ok_or_else(|| format!("`{name}` is not defined above"))
    }

    fn add_party(&mut self, party: Party) -> Result<(), String> {
        if party.name() == "none" || self.position(party.name()).is_ok() {
            return Err(format!("the name `{}` is taken", party.name()));
        }
        if self.parties.len() == 2 * ITEMS_MAX {
            return Err(format!("past the limit of {} witnesses and groups", 2 * ITEMS_MAX));
        }
        self.parties.push(party);
        Ok(())
    }

    fn add_log(&mut self, key: &str) -> Result<(), String> {
        let key = key.parse::<NoteKey>().map_err(|error| error.to_string())?;
        if self.logs.len() == ITEMS_MAX {
            return Err(format!("past the limit of {ITEMS_MAX} logs"));
        }
        if key.usage() != KeyUse::Log {
            return Err("this is not a log key".into());
        }
        if self.logs.iter().any(|known| known.public_key() == key.public_key()) {
            return Err(LISTED_TWICE.into());
        }
        self.logs.push(key);
        Ok(())
    }

    fn add_witness(&mut self, name: &str, key: &str, urls: &[&str]) -> Result<(), String> {
        let key = key.parse::<WitnessKey>().map_err(|error| error.to_string())?;
        if self.witnesses().any(|known| known.key.id() == key.id()) {
            return Err(LISTED_TWICE.into());
        }
        self.add_party(Party::Witness(Box::new(Witness {
            name: name.to_owned(),
            key,
            url: urls.first().map(|url| (*url).to_owned()),
            monitoring_url: urls.last().map(|url| (*url).to_owned()),
        })))
    }

    fn add_group(&mut self, name: &str, threshold: &str, names: &[&str]) -> Result<(), String> {
        let mut members = Vec::new();
        for member in names {
            let position = self.position(member)?;
            let is_member = |party: &Party| matches!(party, Party::Group { members, .. } if members.contains(&position));
            // Otherwise one witness could count twice toward a quorum.
            if members.contains(&position) || self.parties.iter().any(is_member) {
                return Err(format!("`{member}` is a member more than once"));
            }
            members.push(position);
        }
        let threshold = match threshold {
            "all" => Some(members.len()),
            "any" => Some(1),
            number => number.parse().ok(),
        };
        let threshold = threshold.filter(|threshold| (1..=members.len()).contains(threshold));
        let threshold =
            threshold.ok_or("a group needs `all`, `any` or a number from 1 to its size")?;
        self.add_party(Party::Group { name: name.to_owned(), threshold, members })
    }

    fn add(&mut self, words: &[&str]) -> Result<(), String> {
        match words {
            ["log", key] | ["log", key, _] => self.add_log(key),
            ["witness", name, key, urls @ ..] if urls.len() <= 2 => self.add_witness(name, key, urls),
            ["group", name, threshold, members @ ..] => self.add_group(name, threshold, members),
            _ => Err("expected `log KEY`, `witness NAME KEY [URL [MONITORING_URL]]`, `group NAME K MEMBER...` or one `quorum NAME`".into()),
        }
    }
}

impl FromStr for Trust {
    type Err = TrustError;

    fn from_str(text: &str) -> Result<Self, TrustError> {
        let mut trust = Self::default();
        let mut has_quorum = false;
        let mut line = 0;
        for words in text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
            line += 1;
            let added = match words[..] {
                [] => Ok(()),
                [first, ..] if first.starts_with('#') => Ok(()),
                ["quorum", name] if !std::mem::replace(&mut has_quorum, true) => match name {
                    "none" => Ok(()),
                    _ => trust.position(name).map(|position| trust.quorum = Some(position)),
                },
                _ => trust.add(&words),
            };
            added.map_err(|cause| TrustError { line, cause })?;
        }
        if has_quorum {
            Ok(trust)
        } else {
            Err(TrustError { line: line + 1, cause: "a `quorum` line is missing".into() })
        }
    }
}
