use deedbook_proto::KeyId;
use jiff::Timestamp;

/// Why governance refuses a record or a reader.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Denial {
    #[error("unknown key: {0} is not enrolled in this ledger")]
    UnknownKey(KeyId),
    #[error("revoked key: `{name}` was revoked by record {at}")]
    Revoked { name: String, at: u64 },
    #[error("expired key: `{name}` expired at {at}")]
    Expired { name: String, at: Timestamp },
    #[error("wrong role: the key `{name}` has the role {role}, which may not write {kind} records")]
    WrongRole { name: String, role: &'static str, kind: &'static str },
    #[error("outside its scope: the key `{name}` may not write about the {field} `{value}`")]
    OutOfScope { name: String, field: &'static str, value: String },
    /// The signer may write this kind, but not this record.
    #[error("not allowed: {0}")]
    Forbidden(String),
    #[error("invalid governance record: {0}")]
    Invalid(String),
    #[error("the token is {0}")]
    BadToken(&'static str),
}

pub(super) fn invalid<T>(message: impl Into<String>) -> Result<T, Denial> {
    Err(Denial::Invalid(message.into()))
}

pub(super) fn forbidden<T>(message: impl Into<String>) -> Result<T, Denial> {
    Err(Denial::Forbidden(message.into()))
}
