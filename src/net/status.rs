//! Errors as gRPC statuses and as HTTP answers, in both directions.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use tonic::{Code, Status};

use crate::{Error, ErrorKind};

const KINDS: [(ErrorKind, &str, Code, StatusCode); 8] = [
    (ErrorKind::Invalid, "invalid", Code::InvalidArgument, StatusCode::BAD_REQUEST),
    (ErrorKind::TooLarge, "too-large", Code::OutOfRange, StatusCode::PAYLOAD_TOO_LARGE),
    (ErrorKind::NotFound, "not-found", Code::NotFound, StatusCode::NOT_FOUND),
    (
        ErrorKind::Unauthenticated,
        "unauthenticated",
        Code::Unauthenticated,
        StatusCode::UNAUTHORIZED,
    ),
    (ErrorKind::Forbidden, "forbidden", Code::PermissionDenied, StatusCode::FORBIDDEN),
    (ErrorKind::Unavailable, "unavailable", Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE),
    (ErrorKind::Halted, "halted", Code::FailedPrecondition, StatusCode::SERVICE_UNAVAILABLE),
    (ErrorKind::Damaged, "damaged", Code::DataLoss, StatusCode::INTERNAL_SERVER_ERROR),
];

fn on_the_wire(kind: ErrorKind) -> (&'static str, Code, StatusCode) {
    let row = KINDS.into_iter().find(|row| row.0 == kind);
    row.map_or(("unavailable", Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE), |row| {
        (row.1, row.2, row.3)
    })
}

#[derive(Serialize, Deserialize)]
struct ErrorBody {
    error: String,
    code: String,
    next_step: Option<String>,
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let next_step = error.next_step().map(|step| format!("; {step}")).unwrap_or_default();
        Self::new(on_the_wire(error.kind()).1, format!("{error}{next_step}"))
    }
}

impl From<Status> for Error {
    /// Any code that the sink does not give comes from the way there, so the outcome is not known.
    fn from(status: Status) -> Self {
        let row =
            KINDS.into_iter().find(|row| row.2 == status.code() && row.0 != ErrorKind::NotFound);
        Self::new(row.map_or(ErrorKind::Unavailable, |row| row.0), status.message())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (code, _, status) = on_the_wire(self.kind());
        let next_step = self.next_step().map(str::to_owned);
        let body = Json(ErrorBody { error: self.to_string(), code: code.into(), next_step });
        match status {
            StatusCode::UNAUTHORIZED => {
                (status, [(header::WWW_AUTHENTICATE, "Bearer")], body).into_response()
            }
            _ => (status, body).into_response(),
        }
    }
}

pub(crate) fn from_http(status: StatusCode, body: &[u8]) -> Error {
    let Ok(body) = serde_json::from_slice::<ErrorBody>(body) else {
        return Error::unavailable(format!(
            "the server answered {status}, and not as Deedbook does"
        ));
    };
    let kind = KINDS
        .into_iter()
        .find(|row| row.1 == body.code)
        .map_or(ErrorKind::Unavailable, |row| row.0);
    body.next_step.into_iter().fold(Error::new(kind, body.error), Error::then)
}
