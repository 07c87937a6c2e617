//! Why a ledger has stopped signing, and the file that keeps it stopped across restarts.
//!
//! The file has three lines: the origin, a sentence for people, and the state for programs. It
//! names its origin, so the succession that starts a new origin voids it.

use std::{fmt, io};

use deedbook_proto::error::{Error, ErrorKind, Result};

use crate::disk::{Disk, found};

const STATE_PREFIX: &str = "state: ";
const BACKUP: &str = "it is a backup, and later records may exist elsewhere";
const MOVED_AWAY: &str = "it was moved elsewhere, with ticket ";
const ARRIVING: &str = "a migration into it is unfinished, with ticket ";

/// The file in which a backup names the folder that it was copied from.
pub(crate) const COPIED_FROM_FILE: &str = "COPIED_FROM";

/// The whole path of a disk's folder, as that file holds it.
pub(crate) fn place_of(disk: &dyn Disk) -> Option<Vec<u8>> {
    Some(disk.path()?.canonicalize().ok()?.into_os_string().into_encoded_bytes())
}

/// Whether a backup now lies in the folder that it was copied from.
pub(crate) fn is_where_copied_from(disk: &(dyn Disk + 'static)) -> io::Result<bool> {
    Ok(disk.read(COPIED_FROM_FILE)?.is_some_and(|source| Some(source) == place_of(disk)))
}

/// Why a ledger must sign nothing more under its origin.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Halt {
    /// Someone holds a checkpoint that the ledger signed and no longer contains.
    HistoryLost {
        /// Who holds it, and what it says.
        evidence: String,
    },
    /// This is a copy, and the original may have gone on.
    Backup,
    /// This is the source of a migration.
    MovedAway {
        /// The random id that both sides of the migration hold.
        ticket: String,
    },
    /// This is the destination of a migration that has not finished.
    Arriving {
        /// The random id that both sides of the migration hold.
        ticket: String,
    },
}

impl Halt {
    /// The file that holds a halt.
    pub const FILE: &str = "HALTED";

    /// Reads the halt that is in force for `origin`, if there is one.
    pub fn read(disk: &(dyn Disk + 'static), origin: &str) -> Result<Option<Self>> {
        let bytes = disk.read(Self::FILE)?.unwrap_or_default();
        Ok(Self::parse(&String::from_utf8_lossy(&bytes), origin))
    }

    /// Stores this halt durably, in place of any other.
    pub fn store(&self, disk: &(dyn Disk + 'static), origin: &str) -> Result<()> {
        Ok(disk.put(Self::FILE, self.to_text(origin).as_bytes())?)
    }

    /// Lets the ledger sign again, whatever halted it.
    pub fn lift(disk: &dyn Disk) -> Result<()> {
        found(disk.remove(Self::FILE))?;
        Ok(())
    }

    /// The error that a halted ledger answers with.
    pub fn to_error(&self) -> Error {
        let next_step = match self {
            Self::MovedAway { .. } => {
                "use the ledger where it was moved to; if `deedbook migrate` did not finish, run it again"
            }
            Self::Arriving { .. } => "run the same `deedbook migrate` again",
            Self::Backup => {
                "make a working ledger from it with `deedbook restore`, in place or elsewhere"
            }
            Self::HistoryLost { .. } => {
                "put the missing records back and delete HALTED, or run `deedbook succession history-lost`"
            }
        };
        Error::new(ErrorKind::Halted, format!("the ledger has stopped signing: {self}"))
            .then(next_step)
    }

    fn to_text(&self, origin: &str) -> String {
        let state = match self {
            Self::HistoryLost { .. } => "history-lost".to_owned(),
            Self::Backup => "backup".to_owned(),
            Self::MovedAway { ticket } => format!("moved-away {ticket}"),
            Self::Arriving { ticket } => format!("arriving {ticket}"),
        };
        format!("{origin}\n{self}\n{STATE_PREFIX}{state}\n")
    }

    fn parse(text: &str, origin: &str) -> Option<Self> {
        let body = text.strip_prefix(origin)?.strip_prefix('\n')?.trim();
        let Some((sentence, state)) = body.rsplit_once(&format!("\n{STATE_PREFIX}")) else {
            return Some(Self::from_sentence(body));
        };
        Some(match state.split_once(' ') {
            Some(("moved-away", ticket)) => Self::MovedAway { ticket: ticket.to_owned() },
            Some(("arriving", ticket)) => Self::Arriving { ticket: ticket.to_owned() },
            None if state == "backup" => Self::Backup,
            // A state from a later release halts the ledger too.
            _ => Self::HistoryLost { evidence: sentence.to_owned() },
        })
    }

    /// Reads a file without a state line, as the first release wrote them.
    fn from_sentence(sentence: &str) -> Self {
        if let Some(ticket) = sentence.strip_prefix(MOVED_AWAY) {
            Self::MovedAway { ticket: ticket.to_owned() }
        } else if let Some(ticket) = sentence.strip_prefix(ARRIVING) {
            Self::Arriving { ticket: ticket.to_owned() }
        } else if sentence == BACKUP {
            Self::Backup
        } else {
            Self::HistoryLost { evidence: sentence.to_owned() }
        }
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HistoryLost { evidence } => f.write_str(evidence),
            Self::Backup => f.write_str(BACKUP),
            Self::MovedAway { ticket } => write!(f, "{MOVED_AWAY}{ticket}"),
            Self::Arriving { ticket } => write!(f, "{ARRIVING}{ticket}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_halt_reads_back_with_a_state_line_and_as_the_first_release_wrote_it() {
        let ticket = || "0a1b".to_owned();
        for (halt, sentence) in [
            (Halt::HistoryLost { evidence: "witness w is ahead".into() }, "witness w is ahead"),
            (Halt::Backup, "it is a backup, and later records may exist elsewhere"),
            (Halt::MovedAway { ticket: ticket() }, "it was moved elsewhere, with ticket 0a1b"),
            (
                Halt::Arriving { ticket: ticket() },
                "a migration into it is unfinished, with ticket 0a1b",
            ),
        ] {
            assert_eq!(Halt::parse(&halt.to_text("o"), "o"), Some(halt.clone()));
            assert_eq!(Halt::parse(&format!("o\n{sentence}\n"), "o"), Some(halt));
        }
    }

    #[test]
    fn evidence_cannot_pass_for_another_state() {
        let halt = Halt::HistoryLost { evidence: format!("{ARRIVING}1\nstate: arriving 1") };
        assert_eq!(Halt::parse(&halt.to_text("o"), "o"), Some(halt));
    }

    #[test]
    fn a_halt_of_another_origin_is_void() {
        assert_eq!(Halt::parse(&Halt::Backup.to_text("o"), "o/next"), None);
        assert_eq!(Halt::parse(&Halt::Backup.to_text("o/next"), "o"), None);
    }
}
