//! The rules that a header must meet by itself, whoever signed it.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::v1::{Flag, Header, Kind, MaskedCopy, Outcome, governance::Body};

/// The record format that this release writes and reads.
pub const FORMAT_VERSION: u32 = 1;
/// The longest id of an agent, a run, an action and the like.
pub const ID_BYTES_MAX: usize = 256;

const FIRST_GOVERNANCE_KIND: i32 = Kind::Genesis as i32;
const LAST_KNOWN_FIELD: u32 = 30;
/// The start of the year 9000. Later times are mistakes of unit, and cannot be shown as dates.
const TIME_MAX: i64 = 221_845_392_000_000_000;

/// The rule that a header breaks. A text in it names the field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HeaderError {
    /// It is of another format.
    #[error("it is in format {0}, and this release knows format {FORMAT_VERSION}")]
    Version(u32),
    /// A field that its kind needs is empty.
    #[error("`{0}` is missing")]
    Missing(&'static str),
    /// An id is too long, or holds a control character.
    #[error("`{0}` is longer than {ID_BYTES_MAX} bytes or holds a control character")]
    BadId(&'static str),
    /// A hash has the wrong length.
    #[error("`{0}` is not a 32-byte hash")]
    BadHash(&'static str),
    /// A time is out of range.
    #[error("`{0}` is not a time in microseconds between the years 1970 and 9000")]
    BadTime(&'static str),
    /// Its kind and its governance body disagree.
    #[error("its governance body does not match its kind")]
    GovernanceMismatch,
}

/// Checks an id. Ids are shown and matched everywhere, so they are short and hold no control
/// characters.
pub fn check_id(field: &'static str, id: &str) -> Result<(), HeaderError> {
    // Without an early exit, the usual case compiles to vector code.
    let is_plain = id.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'));
    let has_control = !is_plain && id.chars().any(char::is_control);
    if id.len() > ID_BYTES_MAX || has_control {
        return Err(HeaderError::BadId(field));
    }
    Ok(())
}

/// Returns the one spelling of an id: with no spaces around it, and in Unicode's form NFC. It borrows
/// only if the id is spelled so already.
pub fn canonical_id(id: &str) -> Cow<'_, str> {
    let is_space = |c: char| {
        c.is_whitespace() && !c.is_control() || matches!(c, '\u{200b}' | '\u{2060}' | '\u{feff}')
    };
    let trimmed = id.trim_matches(is_space);
    if trimmed.len() == id.len() && (id.is_ascii() || is_nfc(id)) {
        return id.into();
    }
    trimmed.nfc().collect::<String>().into()
}

impl Header {
    /// Checks every rule that needs nothing but the header.
    pub fn check(&self) -> Result<(), HeaderError> {
        if self.version != FORMAT_VERSION {
            return Err(HeaderError::Version(self.version));
        }
        if self.kind <= 0 {
            return Err(HeaderError::Missing("kind"));
        }
        for (field, id) in [
            ("agent", &self.agent),
            ("run", &self.run),
            ("action", &self.action),
            ("class", &self.class),
            ("environment", &self.environment),
            ("model_epoch", &self.model_epoch),
            ("check", &self.check),
            ("incident", &self.incident),
            ("parent_run", &self.parent_run),
        ] {
            check_id(field, id)?;
        }
        for (field, time) in [("time", self.time), ("expires", self.expires)] {
            if !(0..TIME_MAX).contains(&time) {
                return Err(HeaderError::BadTime(field));
            }
        }
        self.check_hashes()?;
        self.check_subject()
    }

    fn check_hashes(&self) -> Result<(), HeaderError> {
        for (field, hashes) in [
            ("commitments", &self.commitments),
            ("approvals", &self.approvals),
            ("context", &self.context),
        ] {
            if hashes.iter().any(|hash| hash.len() != 32) {
                return Err(HeaderError::BadHash(field));
            }
        }
        for (field, hash) in [("proposal", &self.proposal), ("source", &self.source)] {
            if !matches!(hash.len(), 0 | 32) {
                return Err(HeaderError::BadHash(field));
            }
        }
        Ok(())
    }

    fn check_subject(&self) -> Result<(), HeaderError> {
        let body_fits = match &self.governance {
            None => !self.is_governance(),
            // A body that this release does not know decodes as none.
            Some(governance) => match &governance.body {
                None => self.is_governance(),
                Some(body) => body.kind() == self.kind(),
            },
        };
        if !body_fits {
            return Err(HeaderError::GovernanceMismatch);
        }
        if self.is_governance() {
            return Ok(());
        }
        let needs_action = matches!(
            self.kind(),
            Kind::Proposal | Kind::Validation | Kind::Approval | Kind::Command | Kind::Result
        );
        if self.agent.is_empty() {
            Err(HeaderError::Missing("agent"))
        } else if self.run.is_empty() {
            Err(HeaderError::Missing("run"))
        } else if needs_action && self.action.is_empty() {
            Err(HeaderError::Missing("action"))
        } else {
            Ok(())
        }
    }

    /// Whether its kind is one of governance, known to this release or not.
    pub fn is_governance(&self) -> bool {
        self.kind >= FIRST_GOVERNANCE_KIND
    }

    /// Whether its kind, and each field marked critical, is known. If not, it grants nothing.
    pub fn is_understood(&self) -> bool {
        self.kind() != Kind::Unspecified
            && self.critical.iter().all(|field| (1..=LAST_KNOWN_FIELD).contains(field))
    }

    /// The outcome, if the record is understood and the value belongs to its kind.
    pub fn meaningful_outcome(&self) -> Outcome {
        if self.is_understood() && self.kind().outcomes().contains(&self.outcome()) {
            self.outcome()
        } else {
            Outcome::Unspecified
        }
    }

    /// Whether the flag is set.
    pub fn has(&self, flag: Flag) -> bool {
        self.flags & flag as u64 != 0
    }

    /// Sets the flag.
    pub fn set(&mut self, flag: Flag) {
        self.flags |= flag as u64;
    }

    /// The erased part that the record stands in for, if it is a masked copy.
    pub fn copy_of(&self) -> Option<&MaskedCopy> {
        self.masked_copy.as_deref().filter(|_| self.kind() == Kind::MaskedCopy)
    }

    /// The header with the kind by which its content is read: for a masked copy, its original's.
    pub fn as_original(&self) -> Cow<'_, Self> {
        match self.copy_of() {
            Some(copy) => Cow::Owned(Self { kind: copy.kind, masked_copy: None, ..self.clone() }),
            None => Cow::Borrowed(self),
        }
    }

    /// What a governance record does, if this release knows it.
    pub fn governance_body(&self) -> Option<&Body> {
        self.governance.as_ref()?.body.as_ref()
    }
}

impl Body {
    /// The record kind that carries this body.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Genesis(_) => Kind::Genesis,
            Self::Enrolment(_) | Self::Revocation(_) | Self::Compromise(_) => Kind::Key,
            Self::Token(_) | Self::TokenRevocation(_) => Kind::Token,
            Self::Policy(_) => Kind::Policy,
            Self::Freeze(_) => Kind::Freeze,
            Self::Level(_) => Kind::Level,
            Self::Erasure(_) => Kind::Erasure,
            Self::Hold(_) => Kind::Hold,
            Self::Retention(_) => Kind::Retention,
            Self::Export(_) => Kind::Export,
            Self::Succession(_) | Self::Reconciliation(_) => Kind::Succession,
            Self::Recovery(_) | Self::ErasureCutoff(_) => Kind::Recovery,
        }
    }
}
