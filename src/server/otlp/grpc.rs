//! OTLP over gRPC.

use std::sync::Arc;

use axum::{
    Extension, Router, body::Body, extract::Request, http::HeaderValue, response::Response,
};
use bytes::{Buf, BufMut, Bytes};
use tonic::{
    Code, Status,
    codec::{Codec, CompressionEncoding::Gzip, DecodeBuf, Decoder, EncodeBuf, Encoder},
    server::Grpc,
};

use super::{Receiver, signal::Signal};
use crate::server::budget::Budget;

const ROUTES: [(&str, Signal); 2] = [
    ("/opentelemetry.proto.collector.trace.v1.TraceService/Export", Signal::Traces),
    ("/opentelemetry.proto.collector.logs.v1.LogsService/Export", Signal::Logs),
];

/// Leaves a message as bytes, so that it is weighed first and decoded only in its turn.
struct Undecoded;

impl Codec for Undecoded {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Undecoded {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        to.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(from.copy_to_bytes(from.remaining())))
    }
}

impl Receiver {
    pub fn with_grpc(&self, router: Router) -> Router {
        ROUTES.into_iter().fold(router, |router, (path, signal)| {
            let receiver = self.clone();
            let export = move |Extension(budget): Extension<Arc<Budget>>, request: Request| {
                receiver.export(signal, budget, request)
            };
            router.route(path, axum::routing::any(export))
        })
    }

    async fn export(self, signal: Signal, budget: Arc<Budget>, request: Request) -> Response {
        // Before the message is read.
        let (scope, limit) = match self.scope(request.headers()).await {
            Ok(scope) => (scope, self.bytes_max),
            Err(error) => return Status::from(error).into_http(),
        };
        let service = tower::service_fn(move |request: tonic::Request<Bytes>| {
            let receiver = self.clone();
            let scope = scope.clone();
            let mut charge = budget.charge(0);
            async move {
                let bytes = request.into_inner();
                charge.grow(bytes.len())?;
                let decode = move || signal.decode(bytes, false, limit);
                let rejected = receiver.take(scope, charge, decode).await?;
                Ok::<_, Status>(tonic::Response::new(signal.answer(rejected, false)))
            }
        });
        let mut grpc =
            Grpc::new(Undecoded).accept_compressed(Gzip).max_decoding_message_size(limit);
        let mut response = grpc.unary(service, request).await.map(Body::new);
        // Tonic has two codes for an oversized message, and exporters would send it again after either.
        if let Some(code) = response.headers_mut().get_mut(Status::GRPC_STATUS)
            && matches!(
                Code::from_bytes(code.as_bytes()),
                Code::OutOfRange | Code::ResourceExhausted
            )
        {
            *code = HeaderValue::from(Code::InvalidArgument as i32);
        }
        response
    }
}
