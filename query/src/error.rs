/// Why a question has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    /// A parameter is malformed, missing, or not one that the question takes.
    #[error("{0}")]
    BadQuery(String),
    /// No action that the reader may see has this reference or id.
    #[error("no action is known as `{0}`")]
    UnknownAction(String),
    /// Several actions have this id.
    #[error("`{id}` names several actions, among them {}", candidates.join(", "))]
    Ambiguous {
        /// The id that was asked for.
        id: String,
        /// The references of the first few.
        candidates: Vec<String>,
    },
    /// The answer would name agents that the reader may not see.
    #[error("this needs a token that is not limited to some agents or to a person")]
    OutOfScope,
    /// An erasure overtook the snapshot.
    #[error("content was erased while this was being read; ask again")]
    Outdated,
    /// The records could not be read, so any answer might be wrong.
    #[error("{0}")]
    Unreadable(String),
    /// What holds the records is away, and asking again may help.
    #[error("{0}")]
    Unreachable(String),
}
