//! Finding the PostgreSQL host that takes writes.
//!
//! The driver can try several by itself, but it waits without end for one that accepts and then
//! says nothing, and it reports only the last one's error.

use std::{io, time::Duration};

use deedbook_proto::error::Result;
use tokio::task::AbortHandle;
use tokio_postgres::{
    Client,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    blocking::{failure, within},
    config::{Config, refuse},
    platform::Platform,
};

const PASSWORD: &str = "DEEDBOOK_POSTGRES_PASSWORD";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const USUAL_PORT: u16 = 5432;

pub(super) struct Hosts {
    /// Each with its name for messages.
    each: Vec<(String, tokio_postgres::Config)>,
    tls: MakeRustlsConnect,
}

fn one_host(
    config: &Config,
    platform: &dyn Platform,
    given: &tokio_postgres::Config,
    nth: usize,
) -> Result<(String, tokio_postgres::Config)> {
    let (mut one, ports) = (tokio_postgres::Config::new(), given.get_ports());
    let port = ports.get(nth).or(ports.first()).copied().unwrap_or(USUAL_PORT);
    let (name, mut plain) = match &given.get_hosts()[nth] {
        Host::Tcp(name) => (name.clone(), config.allow_plain_text("postgres", name)),
        Host::Unix(folder) => (folder.display().to_string(), Ok(())),
    };
    if let Some(address) = given.get_hostaddrs().get(nth) {
        plain = config.allow_plain_text("postgres", &address.to_string());
        one.hostaddr(*address);
    }
    // `prefer`, the default, would fall back to plain text when asked to.
    let mode = match given.get_ssl_mode() {
        SslMode::Disable => plain.map(|()| SslMode::Disable)?,
        SslMode::Prefer if plain.is_ok() && config.postgres_ca.is_none() => SslMode::Disable,
        _ => SslMode::Require,
    };
    given.get_user().map(|user| one.user(user));
    given.get_dbname().map(|database| one.dbname(database));
    given.get_options().map(|options| one.options(options));
    platform.credential(PASSWORD)?.map(|password| one.password(password));
    one.host(&name)
        .port(port)
        .ssl_mode(mode)
        .channel_binding(given.get_channel_binding())
        .application_name("deedbook")
        .target_session_attrs(TargetSessionAttrs::ReadWrite);
    Ok((format!("{name}:{port}"), one))
}

impl Hosts {
    pub fn of(config: &Config, platform: &dyn Platform) -> Result<Self> {
        // The parser's error could repeat a password.
        let given: tokio_postgres::Config = config.postgres.parse().map_err(|_| {
            refuse("postgres", "is not like postgres://USER@HOST:PORT/DATABASE?sslmode=require")
        })?;
        if given.get_password().is_some() {
            return Err(refuse("postgres", "holds a password")
                .then(format!("give it in {PASSWORD} or {PASSWORD}_FILE")));
        }
        if given.get_hosts().is_empty() {
            return Err(refuse("postgres", "names no host"));
        }
        let each = (0..given.get_hosts().len()).map(|nth| one_host(config, platform, &given, nth));
        let tls = MakeRustlsConnect::new(platform.tls(config.postgres_ca.as_deref())?);
        Ok(Self { each: each.collect::<Result<_>>()?, tls })
    }

    /// With the task that drives the connection.
    pub async fn connect(&self) -> io::Result<(Client, AbortHandle)> {
        let mut failures = Vec::new();
        for (name, host) in &self.each {
            let connecting = async { host.connect(self.tls.clone()).await.map_err(failure) };
            match within(CONNECT_TIMEOUT, connecting).await {
                Ok((client, driver)) => return Ok((client, tokio::spawn(driver).abort_handle())),
                Err(error) => failures.push(format!("{name}: {error}")),
            }
        }
        Err(io::Error::other(failures.join("; ")))
    }
}
