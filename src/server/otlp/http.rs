//! OTLP over HTTP, in protobuf or JSON.

use std::{io::Read, sync::Arc};

use axum::{
    Extension, Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
};
use deedbook_sdk::input;
use http_body_util::BodyExt;
use prost::Message;
use serde_json::json;

use super::{Receiver, signal::Signal};
use crate::{
    Error, ErrorKind, Result,
    net::HttpError,
    server::budget::{Budget, Charge, MESSAGE_TIMEOUT},
};

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

/// `google.rpc.Status`.
#[derive(Message)]
struct Failure {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

fn word(headers: &HeaderMap, name: HeaderName) -> String {
    let value = headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn too_large(limit: usize) -> Error {
    input::too_large("export", limit as u64).then("send smaller batches, or raise `otlp_bytes`")
}

async fn read(mut body: Body, limit: usize, charge: &mut Charge) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(Error::unavailable_from)?.into_data().unwrap_or_default();
        if bytes.len() + data.len() > limit {
            return Err(too_large(limit));
        }
        charge.grow(data.len())?;
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

fn inflate(compressed: &[u8], limit: usize) -> Result<Vec<u8>> {
    let decoder = flate2::read::MultiGzDecoder::new(compressed);
    let mut bytes = Vec::new();
    match decoder.take(limit as u64 + 1).read_to_end(&mut bytes) {
        Ok(length) if length > limit => Err(too_large(limit)),
        Ok(_) => Ok(bytes),
        Err(error) => Err(Error::invalid(format!("the body is not gzip: {error}"))),
    }
}

fn failure(error: Error, is_json: bool) -> Response {
    let (mut head, _) = HttpError(error.clone()).into_response().into_parts();
    if error.kind() == ErrorKind::Unavailable {
        head.headers.insert(header::RETRY_AFTER, HeaderValue::from(1));
    }
    let status = tonic::Status::from(error);
    let failure = Failure { code: status.code().into(), message: status.message().to_owned() };
    let body = match is_json {
        true => json!({"code": failure.code, "message": failure.message}).to_string().into(),
        false => failure.encode_to_vec(),
    };
    Response::from_parts(head, body.into())
}

impl Receiver {
    pub fn http(&self) -> Router {
        let route = |signal: Signal| {
            post(
                move |State(receiver): State<Self>,
                      Extension(budget): Extension<Arc<Budget>>,
                      request: Request| async move {
                    receiver.answer(signal, &budget, request).await
                },
            )
        };
        Router::new()
            .route("/v1/traces", route(Signal::Traces))
            .route("/v1/logs", route(Signal::Logs))
            .with_state(self.clone())
    }

    async fn answer(&self, signal: Signal, budget: &Arc<Budget>, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let media_type = word(&head.headers, header::CONTENT_TYPE);
        let encoding = word(&head.headers, header::CONTENT_ENCODING);
        let is_json = media_type != PROTOBUF;
        let is_gzip = encoding == "gzip";
        let limit = self.bytes_max;
        let is_supported = matches!(&media_type[..], PROTOBUF | JSON)
            && matches!(&encoding[..], "" | "identity" | "gzip");
        let outcome = async {
            let scope = self.scope(&head.headers).await?;
            let mut charge = budget.charge(0);
            if !is_supported {
                return Err(Error::invalid(format!(
                    "send {PROTOBUF} or {JSON}, plain or with gzip"
                )));
            }
            let bytes = tokio::time::timeout(MESSAGE_TIMEOUT, read(body, limit, &mut charge)).await;
            let bytes =
                bytes.map_err(|_| Error::unavailable("the export took too long to arrive"))??;
            let decode = move || {
                let bytes = if is_gzip { inflate(&bytes, limit)? } else { bytes };
                signal.decode(bytes.into(), is_json, limit)
            };
            self.take(scope, charge, decode).await
        };
        let mut response = match outcome.await {
            Ok(rejected) => signal.answer(rejected, is_json).into_response(),
            Err(error) => failure(error, is_json),
        };
        if !is_supported && response.status() == StatusCode::BAD_REQUEST {
            *response.status_mut() = StatusCode::UNSUPPORTED_MEDIA_TYPE;
        }
        let media_type = HeaderValue::from_static(if is_json { JSON } else { PROTOBUF });
        response.headers_mut().insert(header::CONTENT_TYPE, media_type);
        response
    }
}
