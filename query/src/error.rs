#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    #[error("{0}")]
    BadQuery(String),
    #[error("no action is known as `{0}`")]
    UnknownAction(String),
    #[error("`{id}` names several actions, among them {}", candidates.join(", "))]
    Ambiguous { id: String, candidates: Vec<String> },
    #[error("this needs a token that is not limited to some agents")]
    OutOfScope,
    #[error("content was erased while this was being read; ask again")]
    Outdated,
    /// The records could not be read, so any answer might be wrong.
    #[error("{0}")]
    Unreadable(String),
    /// What holds the records is away, and asking again may help.
    #[error("{0}")]
    Unreachable(String),
}
