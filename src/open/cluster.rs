//! Joining the cluster that a folder's settings name.

use std::{env, io, path::Path, sync::Arc};

use deedbook_cluster::{Cluster, Config, Member, Platform, SendRequest};
use deedbook_sdk::{
    input,
    net::{Address, ClientTls},
};
use deedbook_store::Coordinator;
use http_body_util::BodyExt;

use crate::{Error, Result};

const CREDENTIAL_BYTES_MAX: u64 = 64 << 10;

/// Reads a node's settings and credentials. It connects on first use.
pub(super) fn join(folder: &Path, settings: &Path) -> Result<Arc<dyn Coordinator>> {
    let config = input::read_toml::<Config>(settings)?.relative_to(folder);
    config.check().map_err(|error| error.at(settings.display()))?;
    let cluster = Cluster::new(folder, &config, &ThisProcess)?;
    Ok(Arc::new(Member::of(cluster)))
}

struct ThisProcess;

fn trusting(ca: Option<&Path>) -> ClientTls {
    let mut tls = ClientTls::default();
    tls.ca = ca.map(Path::to_owned);
    tls
}

impl Platform for ThisProcess {
    /// Reads the variable `name`, or the file that `name`_FILE names, without space around it.
    fn credential(&self, name: &str) -> Result<Option<String>> {
        let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
        let text = match (variable(name), variable(&format!("{name}_FILE"))) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid(format!("both {name} and {name}_FILE are set")));
            }
            (Some(value), None) => {
                value.into_string().map_err(|_| Error::invalid(format!("{name} is not UTF-8")))?
            }
            (None, Some(path)) => input::read_text(Path::new(&path), CREDENTIAL_BYTES_MAX)?,
            (None, None) => return Ok(None),
        };
        Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    fn tls(&self, ca: Option<&Path>) -> Result<tokio_rustls::rustls::ClientConfig> {
        trusting(ca).config()
    }

    fn http_client(&self, endpoint: &str, ca: Option<&Path>) -> Result<SendRequest> {
        let connections = Address::parse(endpoint, &trusting(ca))?.connection_pool();
        Ok(Arc::new(move |request| {
            let connections = connections.clone();
            Box::pin(async move {
                let answer = connections.send(request).await.map_err(io::Error::other)?;
                let (head, body) = answer.into_parts();
                let body = body.collect().await.map_err(io::Error::other)?;
                Ok(hyper::Response::from_parts(head, body.to_bytes()))
            })
        }))
    }
}
