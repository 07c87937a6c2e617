//! The error that producers, ledgers and readers exchange.
//!
//! Its [`ErrorKind`] decides the gRPC code, the HTTP status and the exit status. Programs branch on
//! that and on the [`Reason`], and never on the message.

use std::{error::Error as StdError, fmt, io, path::Path, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::batch::{BatchError, RecordError};

/// A result whose error is an [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

const IF_DENIED: &str = "give this user access to it, or run as a user who has that";

/// What sort of failure it was, which tells the caller whether to try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// Malformed input or bad usage.
    Invalid,
    /// Input past a stated limit.
    TooLarge,
    /// No such ledger, action or route.
    NotFound,
    /// A bad signature, an unknown key or a bad token.
    Unauthenticated,
    /// Outside a role or scope, revoked or expired.
    Forbidden,
    /// Unreachable, overloaded or failed to write. Trying again is safe.
    Unavailable,
    /// The operating system denies access to a file, until someone changes its permissions.
    Inaccessible,
    /// The ledger signs nothing more until its operator steps in.
    Halted,
    /// Stored history cannot be read.
    Damaged,
}

impl ErrorKind {
    /// Whether the input is to blame, so that it would be refused again however long the sender
    /// waits. After any other error a producer must keep its records.
    pub fn is_refusal(self) -> bool {
        !matches!(self, Self::Unavailable | Self::Inaccessible | Self::Halted | Self::Damaged)
    }
}

/// A failure that a front end can give its own advice for, such as which flag to add.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Reason {
    /// The folder holds no ledger.
    NoLedger,
    /// The folder holds no ledger, and a bundle would have served too.
    NothingToRead,
    /// What was named as a folder is a file, which may be a bundle.
    FolderIsAFile,
    /// No folder was named, and there is no home folder for the default.
    NoHomeFolder,
    /// A bundle was named for work that needs a ledger.
    NeedsLedger,
    /// A server was named for work that needs the ledger's folder.
    NeedsFolder,
    /// No key was named for writing to a server.
    NeedsKey,
    /// Only a key that attests can do this.
    NeedsIndependentKey,
    /// A bundle was to be trusted by its own keys.
    NeedsOutsideKeys,
    /// Several agents have a run of this id.
    AmbiguousRun,
    /// A hold covers some of what was to be erased.
    ErasureHeld,
    /// The minimum retention covers some of what was to be erased, and no reason was given.
    ErasureNeedsReason,
    /// A file that was to be written exists already.
    OutputExists,
    /// The folder holds no admin key.
    NoAdminKey,
    /// A backup's secrets are encrypted, and their passphrase is not at hand.
    NeedsPassphrase,
    /// There is nowhere to keep the passphrase for a new backup.
    NoPlaceForPassphrase,
    /// Another server holds the folder.
    FolderAlreadyServed,
    /// The file is not a key file.
    NotAKeyFile,
    /// Importing, or sending a hook's events, needs a key with the role `importer`.
    NeedsImporterKey,
    /// The request carried no valid token for reading.
    NeedsReadToken,
    /// No trusted authority signed the server's certificate.
    UnknownAuthority,
    /// The server broke off a TLS connection, as it does when it demands a client certificate.
    MayNeedClientCertificate,
    /// A server would listen beyond loopback without TLS.
    ExposedWithoutTls,
    /// A server could not listen on its address.
    CannotListen,
    /// The id names several actions.
    AmbiguousAction,
    /// The file is not a bundle.
    NotABundle,
    /// An export's manifest could not be read.
    NoManifest,
    /// A consistency proof was given without the older checkpoint.
    NeedsOlderCheckpoint,
    /// An erasure is on record, and its content is still in the files.
    ErasureUnfinished,
    /// There is no home folder in which to look for an agent's settings.
    NoAgentSettings,
    /// The agent's host would stop a hook before the wait for an approval ends.
    WaitTooLong,
    /// A line of records was refused, so none was stored.
    BadRecordLine,
    /// An executor that enforces must state the action's class and environment itself.
    NeedsClassAndEnvironment,
    /// An executor that enforces must name the agent of an action that nobody has proposed.
    NeedsAgent,
}

/// A failure, with its place, its cause and what to do next.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    reason: Option<Reason>,
    message: String,
    next_step: Option<String>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    /// Makes an error that no other caused.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, reason: None, message: message.to_string(), next_step: None, source: None }
    }

    /// Makes an error that has `source` as its cause and its message.
    pub fn from_source(kind: ErrorKind, source: impl StdError + Send + Sync + 'static) -> Self {
        Self::new(kind, &source).with_source(source)
    }

    /// Makes an error of the kind [`ErrorKind::Invalid`].
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Wraps another error as one of the kind [`ErrorKind::Invalid`].
    pub fn invalid_from(source: impl StdError + Send + Sync + 'static) -> Self {
        Self::from_source(ErrorKind::Invalid, source)
    }

    /// Makes an error of the kind [`ErrorKind::Unavailable`].
    pub fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// Wraps another error as one of the kind [`ErrorKind::Unavailable`].
    pub fn unavailable_from(source: impl StdError + Send + Sync + 'static) -> Self {
        Self::from_source(ErrorKind::Unavailable, source)
    }

    /// Makes an error of the kind [`ErrorKind::Damaged`].
    pub fn damaged(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, message)
            .then("run `deedbook verify`, and if it fails, `deedbook repair` from a backup")
    }

    /// Wraps the failure to use a path that the user named. A wrong path is theirs to fix, and any
    /// other failure may pass.
    pub fn of_named_path(path: &Path, error: io::Error) -> Self {
        use io::ErrorKind::*;
        let kind = match error.kind() {
            NotFound | AlreadyExists | IsADirectory | NotADirectory | PermissionDenied
            | ReadOnlyFilesystem | InvalidFilename => ErrorKind::Invalid,
            _ => ErrorKind::Unavailable,
        };
        let is_denied = matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem);
        let error = Self::from_source(kind, error).at(path.display());
        if is_denied { error.then(IF_DENIED) } else { error }
    }

    /// Refuses a file of another format. `found` and `known` are first lines, such as
    /// `deedbook ledger 1`.
    pub fn other_format(what: &str, found: &str, known: &str) -> Self {
        Self::invalid(format!("the {what}'s format is `{found}`, not `{known}`"))
            .then("use the release that wrote it, or a later one")
    }

    /// Keeps the error that caused this one.
    pub fn with_source(self, source: impl StdError + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// Names the failure, so that a front end can give its own advice.
    pub fn because(self, reason: Reason) -> Self {
        Self { reason: Some(reason), ..self }
    }

    /// Says what the user can do about it. A library names no command-line flag here.
    ///
    /// This replaces all earlier advice, and so any [`Reason`]: call [`Error::because`] afterwards.
    pub fn then(self, next_step: impl fmt::Display) -> Self {
        Self { next_step: Some(next_step.to_string()), reason: None, ..self }
    }

    /// Puts the place, such as a file and a line, before the message.
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// What sort of failure it was.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Which failure it was, if it has a name.
    pub fn reason(&self) -> Option<Reason> {
        self.reason
    }

    /// What the user can do about it.
    pub fn next_step(&self) -> Option<&str> {
        self.next_step.as_deref()
    }
}

/// Sources cannot be compared, but each is part of its error's message.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.reason == other.reason
            && self.message == other.message
            && self.next_step == other.next_step
    }
}

impl Eq for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        let source = self.source.as_deref()?;
        Some(source)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                Self::from_source(ErrorKind::Inaccessible, error).then(IF_DENIED)
            }
            _ => Self::unavailable_from(error),
        }
    }
}

impl From<BatchError> for Error {
    fn from(error: BatchError) -> Self {
        let kind = match error {
            BatchError::BadSignature(_) => ErrorKind::Unauthenticated,
            _ if error.is_past_limit() => ErrorKind::TooLarge,
            _ => ErrorKind::Invalid,
        };
        Self::from_source(kind, error)
    }
}

impl From<RecordError> for Error {
    fn from(error: RecordError) -> Self {
        let kind = match error {
            RecordError::TooLarge { .. } => ErrorKind::TooLarge,
            _ => ErrorKind::Invalid,
        };
        Self::from_source(kind, error)
    }
}

/// An [`Error`] as the JSON body of an HTTP answer.
#[derive(Serialize, Deserialize)]
pub struct ErrorBody {
    error: String,
    code: ErrorKind,
    next_step: Option<String>,
    /// Untyped, so that a reason from a later release does not hide the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<serde_json::Value>,
}

impl From<&Error> for ErrorBody {
    fn from(error: &Error) -> Self {
        Self {
            error: error.message.clone(),
            code: error.kind,
            next_step: error.next_step.clone(),
            reason: error.reason.map(|reason| serde_json::json!(reason)),
        }
    }
}

impl From<ErrorBody> for Error {
    fn from(body: ErrorBody) -> Self {
        Self {
            kind: body.code,
            reason: body.reason.and_then(|reason| serde_json::from_value(reason).ok()),
            message: body.error,
            next_step: body.next_step,
            source: None,
        }
    }
}

#[cfg(feature = "grpc")]
impl From<Error> for tonic::Status {
    fn from(error: Error) -> Self {
        use tonic::Code;
        let code = match error.kind {
            ErrorKind::Invalid => Code::InvalidArgument,
            ErrorKind::TooLarge => Code::OutOfRange,
            ErrorKind::NotFound => Code::NotFound,
            ErrorKind::Unauthenticated => Code::Unauthenticated,
            ErrorKind::Forbidden => Code::PermissionDenied,
            ErrorKind::Unavailable => Code::Unavailable,
            // To a producer both mean: keep the batch, and wait for the operator.
            ErrorKind::Inaccessible | ErrorKind::Halted => Code::FailedPrecondition,
            ErrorKind::Damaged => Code::DataLoss,
        };
        match &error.next_step {
            Some(next_step) => Self::new(code, format!("{error}; {next_step}")),
            None => Self::new(code, error.message),
        }
    }
}

#[cfg(feature = "grpc")]
impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        use tonic::Code;
        let kind = match status.code() {
            Code::InvalidArgument => ErrorKind::Invalid,
            Code::OutOfRange => ErrorKind::TooLarge,
            Code::Unauthenticated => ErrorKind::Unauthenticated,
            Code::PermissionDenied => ErrorKind::Forbidden,
            Code::FailedPrecondition => ErrorKind::Halted,
            Code::DataLoss => ErrorKind::Damaged,
            // A code that the sink does not give comes from a proxy, so the outcome is not known.
            _ => ErrorKind::Unavailable,
        };
        Self::new(kind, status.message()).with_source(status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_its_source_when_a_place_is_added() {
        let error = Error::from(io::Error::from(io::ErrorKind::StorageFull)).at("segments/0.log");
        let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        assert_eq!(source.map(io::Error::kind), Some(io::ErrorKind::StorageFull));
        assert_eq!(error.kind(), ErrorKind::Unavailable);
    }

    #[test]
    fn a_denied_permission_is_neither_worth_a_retry_nor_the_records_fault() {
        for denied in [io::ErrorKind::PermissionDenied, io::ErrorKind::ReadOnlyFilesystem] {
            let kind = Error::from(io::Error::from(denied)).kind();
            assert_eq!(kind, ErrorKind::Inaccessible);
            assert!(!kind.is_refusal());
        }
    }

    #[test]
    fn an_error_crosses_http_whole() {
        let sent =
            Error::new(ErrorKind::TooLarge, "too long").then("cut").because(Reason::NotABundle);
        let json = serde_json::to_string(&ErrorBody::from(&sent)).unwrap();
        assert!(json.contains(r#""code":"too-large""#), "{json}");
        assert_eq!(Error::from(serde_json::from_str::<ErrorBody>(&json).unwrap()), sent);
    }

    #[test]
    fn a_reason_from_a_later_release_hides_nothing_else() {
        let json = r#"{"error":"no","code":"forbidden","next_step":null,"reason":"not-yet-known"}"#;
        let error = Error::from(serde_json::from_str::<ErrorBody>(json).unwrap());
        assert_eq!(error, Error::new(ErrorKind::Forbidden, "no"));
    }
}
