//! How this crate's errors become the one error that crosses the wire.

use deedbook_proto::error::{Error, ErrorKind, Reason};

use crate::{error::QueryError, model::governance::Denial};

impl From<Denial> for Error {
    fn from(denial: Denial) -> Self {
        let kind = match denial {
            Denial::UnknownKey(_) | Denial::BadToken(_) => ErrorKind::Unauthenticated,
            Denial::Invalid(_) => ErrorKind::Invalid,
            _ => ErrorKind::Forbidden,
        };
        Self::from_source(kind, denial)
    }
}

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::UnknownAction(_) => Self::from_source(ErrorKind::NotFound, error)
                .then("`deedbook actions` lists the references"),
            QueryError::Ambiguous { .. } => Self::invalid_from(error)
                .then("give a whole reference, or name the agent or the run")
                .because(Reason::AmbiguousAction),
            QueryError::OutOfScope => Self::from_source(ErrorKind::Forbidden, error),
            QueryError::Outdated | QueryError::Unreachable(_) => Self::unavailable_from(error),
            QueryError::Unreadable(_) => Self::damaged(&error).with_source(error),
            _ => Self::invalid_from(error),
        }
    }
}
