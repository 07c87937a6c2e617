//! One port for both protocols: a gRPC request goes to the sink, and any other to the HTTP API.

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{HeaderValue, header},
    middleware::from_fn_with_state,
    response::Response,
};
use deedbook_proto::{DESCRIPTORS, v1::sink_server::SinkServer};
use deedbook_store::ledger::Ledger;
use hyper::body::Incoming;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tonic::service::Routes;
use tonic_health::server::HealthReporter;
use tower::ServiceExt;

use super::{
    access::{Api, FromOwner},
    api,
    budget::{Budget, Metered, Pool},
    config::ServerConfig,
    console::{Served, freshen},
    otlp::Receiver,
    sink::Sink,
    workers::Workers,
};
use crate::{
    Error, Result,
    console::{Console, LastVerification},
    net::Accepted,
};

#[derive(Clone)]
pub(super) struct Services {
    grpc: Router,
    http: Router,
    pool: Arc<Pool>,
    open: Gauge,
}

pub(super) struct Connection {
    services: Services,
    budget: Arc<Budget>,
    is_from_owner: bool,
}

impl Services {
    pub fn new(
        ledger: &Arc<Ledger>,
        config: &ServerConfig,
        scrubbed: &LastVerification,
        stop: watch::Receiver<bool>,
    ) -> Result<(Self, HealthReporter)> {
        let workers = Workers::new();
        let otlp_bytes = config.otlp_bytes;
        let sink = SinkServer::new(Sink { ledger: ledger.clone(), workers: workers.clone(), stop })
            .max_decoding_message_size(ledger.limits().message_bytes());
        let (reporter, health) = tonic_health::server::health_reporter();
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let receiver = Receiver::new(ledger.clone(), otlp_bytes);
        let grpc = Routes::new(sink)
            .add_service(health)
            .add_service(reflection().build_v1().map_err(Error::unavailable_from)?)
            .add_service(reflection().build_v1alpha().map_err(Error::unavailable_from)?);
        let api = Api { ledger: ledger.clone(), workers: workers.clone() };
        let mut http = api::routes(api).merge(receiver.http());
        if config.console {
            let served = Served { ledger: ledger.clone(), workers, scrubbed: scrubbed.clone() };
            let hosts = config.console_hosts.clone();
            let is_tls = config.tls.is_some();
            let console = Console { backend: Arc::new(served), hosts, is_tls }.routes();
            http = http.merge(console.route_layer(from_fn_with_state(ledger.clone(), freshen)));
        }
        let services = Self {
            grpc: receiver.with_grpc(grpc.prepare().into_axum_router()),
            http,
            pool: Pool::new(ledger.limits(), otlp_bytes),
            open: ledger.metrics().connections.clone(),
        };
        Ok((services, reporter))
    }

    pub fn connection(&self, is_from_owner: bool) -> Connection {
        self.open.inc();
        Connection { services: self.clone(), budget: self.pool.budget(), is_from_owner }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.services.open.dec();
    }
}

impl Accepted for Connection {
    fn answer(
        &self,
        mut request: Request<Incoming>,
    ) -> impl Future<Output = Response> + Send + use<> {
        let media_type = request.headers().get(header::CONTENT_TYPE);
        let is_grpc =
            media_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"));
        request.extensions_mut().insert(self.budget.clone());
        let call = if is_grpc {
            let request = request.map(|body| Body::new(Metered::new(body, &self.budget)));
            self.services.grpc.clone().oneshot(request)
        } else {
            if self.is_from_owner {
                request.extensions_mut().insert(FromOwner);
            }
            self.services.http.clone().oneshot(request.map(Body::new))
        };
        async move {
            let Ok(mut response) = call.await;
            if !is_grpc {
                let headers = response.headers_mut();
                headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
                headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
            }
            response
        }
    }
}
