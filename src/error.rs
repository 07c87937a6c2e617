//! The one error type, whose kind decides the gRPC code, the HTTP status and the exit status.

use std::{fmt, io};

use deedbook_proto::batch::{BatchError, RecordError};
use deedbook_query::{QueryError, governance::Denial};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Malformed input or bad usage.
    Invalid,
    TooLarge,
    NotFound,
    /// A bad signature, an unknown key or a bad token.
    Unauthenticated,
    /// Outside a role or scope, revoked or expired.
    Forbidden,
    /// Unreachable, overloaded or failed to write. Trying again is safe.
    Unavailable,
    /// The ledger signs nothing more until its operator steps in.
    Halted,
    /// Stored history cannot be read.
    Damaged,
}

impl ErrorKind {
    /// Whether the same input would be refused again, however long the sender waits.
    pub fn is_refusal(self) -> bool {
        !matches!(self, Self::Unavailable | Self::Halted | Self::Damaged)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    next_step: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), next_step: None }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn damaged(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, message)
            .then("run `deedbook verify`, and restore from a backup if it fails")
    }

    /// `found` and `known` are first lines, such as `deedbook ledger 1`.
    pub(crate) fn other_format(what: &str, found: &str, known: &str) -> Self {
        Self::invalid(format!("the {what}'s format is `{found}`, not `{known}`"))
            .then("use the release that wrote it, or a later one")
    }

    /// Says what the user can do about it.
    pub(crate) fn then(self, next_step: impl fmt::Display) -> Self {
        Self { next_step: Some(next_step.to_string()), ..self }
    }

    /// Names the place.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn next_step(&self) -> Option<&str> {
        self.next_step.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::unavailable(error)
    }
}

impl From<BatchError> for Error {
    fn from(error: BatchError) -> Self {
        let kind = match error {
            BatchError::BadSignature(_) => ErrorKind::Unauthenticated,
            _ if error.is_past_limit() => ErrorKind::TooLarge,
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, error)
    }
}

impl From<RecordError> for Error {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::TooLarge { .. } => Self::new(ErrorKind::TooLarge, error),
            _ => Self::invalid(error),
        }
    }
}

impl From<Denial> for Error {
    fn from(denial: Denial) -> Self {
        let kind = match denial {
            Denial::UnknownKey(_) | Denial::BadToken(_) => ErrorKind::Unauthenticated,
            Denial::Invalid(_) => ErrorKind::Invalid,
            _ => ErrorKind::Forbidden,
        };
        Self::new(kind, denial)
    }
}

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::UnknownAction(_) => Self::new(ErrorKind::NotFound, error)
                .then("`deedbook actions` lists the references"),
            QueryError::Ambiguous { .. } => {
                Self::invalid(error).then("give a whole reference, or add --agent or --run")
            }
            QueryError::OutOfScope => Self::new(ErrorKind::Forbidden, error),
            QueryError::Outdated => Self::unavailable(error),
            QueryError::Unreachable(_) => Self::unavailable(error),
            QueryError::Unreadable(_) => Self::damaged(error),
            _ => Self::invalid(error),
        }
    }
}
