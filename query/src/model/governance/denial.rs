use deedbook_proto::KeyId;
use jiff::Timestamp;

/// Why governance refuses a record or a reader.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum Denial {
    /// The signer is not enrolled.
    #[error("unknown key: {0} is not enrolled in this ledger")]
    UnknownKey(KeyId),
    /// The signer was revoked.
    #[error("revoked key: `{name}` was revoked by record {at}")]
    Revoked { name: String, at: u64 },
    /// The signer has expired.
    #[error("expired key: `{name}` expired at {at}")]
    Expired { name: String, at: Timestamp },
    /// The signer's role may not write this kind of record.
    #[error("wrong role: the key `{name}` has the role {role}, which may not write {kind} records")]
    WrongRole { name: String, role: &'static str, kind: &'static str },
    /// The record is about an agent or a run that the signer does not cover.
    #[error("outside its scope: the key `{name}` may not write about the {field} `{value}`")]
    OutOfScope { name: String, field: &'static str, value: String },
    /// The signer may write this kind, but not this record.
    #[error("not allowed: {0}")]
    Forbidden(String),
    /// The record breaks a rule, whoever signs it.
    #[error("invalid governance record: {0}")]
    Invalid(String),
    /// The token is unknown, revoked or expired.
    #[error("the token is {0}")]
    BadToken(&'static str),
}

pub(super) fn invalid<T>(message: impl Into<String>) -> Result<T, Denial> {
    Err(Denial::Invalid(message.into()))
}

pub(super) fn forbidden<T>(message: impl Into<String>) -> Result<T, Denial> {
    Err(Denial::Forbidden(message.into()))
}
