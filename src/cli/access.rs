//! The commands that govern keys and tokens.

use std::path::{Path, PathBuf};

use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use deedbook_proto::{
    KeyId, Word, hash,
    stream::Draft,
    v1::{
        Compromise, Enrolment, Lookup, Revocation, Role, Token, TokenRevocation, governance::Body,
    },
};
use deedbook_query::{
    Query, Question,
    answers::{KeyRow, TokenRow},
    time,
};
use deedbook_sdk::{Session, clock, keys::Identity};
use serde_json::json;

use super::{Context, Exit, context::block_on, output, read};
use crate::{Error, ErrorKind, Result, ops::admin::govern, ssh};

#[derive(Subcommand)]
pub(super) enum KeyCommand {
    /// Make a key and enrol it, or enrol an OpenSSH public key
    #[command(after_help = "\
Examples:
  deedbook key new ci --role executor --agent deployer --out ci.key
  deedbook key new on-call --role approver --ssh ~/.ssh/id_ed25519.pub
  deedbook key new run-42 --role agent --run 42 --expires 2h --key issuer.key --out run.key")]
    New(NewKey),
    /// Replace a key with a new one of the same name, role and scope
    #[command(after_help = "Example:\n  deedbook key rotate ci --out ci-new.key")]
    Rotate {
        name: String,
        /// Where the new key goes
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        signer: Signer,
    },
    /// Refuse all further records from a key. What it signed stays valid
    #[command(after_help = "Example:\n  deedbook key revoke ci --reason 'runner retired'")]
    Revoke {
        /// The key's name or id
        name: String,
        #[command(flatten)]
        signer: Signer,
    },
    /// Revoke a key, and mark what it signed from an index on
    #[command(
        after_help = "Example:\n  deedbook key compromise ci --from 1200 --reason 'key in a public log'"
    )]
    Compromise {
        /// The key's name or id
        name: String,
        /// The first record in doubt
        #[arg(long, value_name = "INDEX")]
        from: u64,
        #[command(flatten)]
        signer: Signer,
    },
    /// List every key ever enrolled
    #[command(after_help = "Example:\n  deedbook key list --json")]
    List,
}

#[derive(Subcommand)]
pub(super) enum TokenCommand {
    /// Print a new token. The ledger keeps only its hash
    #[command(
        after_help = "Example:\n  deedbook token new reviewer --agent deployer --expires 30d"
    )]
    New {
        name: String,
        /// An agent that it is limited to [default: all]
        #[arg(long = "agent", value_name = "AGENT")]
        agents: Vec<String>,
        /// A time, a span from now, or `never`
        #[arg(long, value_name = "TIME", default_value = "90d", value_parser = expiry)]
        expires: i64,
        /// For an OpenTelemetry exporter: it sends telemetry, and reads nothing
        #[arg(long)]
        write: bool,
        #[command(flatten)]
        signer: Signer,
    },
    /// Refuse a token from now on
    #[command(after_help = "Example:\n  deedbook token revoke reviewer")]
    Revoke {
        name: String,
        #[command(flatten)]
        signer: Signer,
    },
    /// List every token ever made
    #[command(after_help = "Example:\n  deedbook token list")]
    List,
}

#[derive(Args)]
pub(super) struct Signer {
    /// The key that signs: an admin's, an issuer's for keys, or an approver's for levels [default: the local ledger's admin key]
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Why, in words that stay in the ledger for good
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub reason: String,
}

#[derive(Args)]
pub(super) struct NewKey {
    name: String,
    /// What it may write
    #[arg(long, value_parser = role())]
    role: Role,
    /// Where the new key goes
    #[arg(long, value_name = "FILE", required_unless_present = "ssh")]
    out: Option<PathBuf>,
    /// Enrol this OpenSSH Ed25519 public key, and make no new one
    #[arg(long, value_name = "FILE", conflicts_with = "out")]
    ssh: Option<PathBuf>,
    /// An agent that it may write about [default: all]
    #[arg(long = "agent", value_name = "AGENT")]
    agents: Vec<String>,
    /// The only run that it may write about
    #[arg(long)]
    run: Option<String>,
    /// Who holds it: a handle, not a person's name [default: NAME]
    #[arg(long)]
    principal: Option<String>,
    /// A time, a span from now, or `never`
    #[arg(long, value_name = "TIME", default_value = "never", value_parser = expiry)]
    expires: i64,
    /// For this long after expiry its records are still stored, as late
    #[arg(long, value_name = "SPAN", default_value = "0s", value_parser = seconds)]
    grace: u32,
    /// For an issuer, a role that it may enrol
    #[arg(long, value_name = "ROLE", value_parser = role(), required_if_eq("role", "issuer"))]
    may_issue: Vec<Role>,
    #[command(flatten)]
    signer: Signer,
}

fn role() -> impl TypedValueParser<Value = Role> {
    let words = Role::WORDS.iter().filter(|(role, _)| *role != Role::Ledger).map(|(_, word)| *word);
    PossibleValuesParser::new(words).map(|word| Role::from_word(&word).unwrap_or_default())
}

pub(super) fn expiry(text: &str) -> Result<i64, String> {
    // Zero would mean "never".
    if text == "never" {
        Ok(0)
    } else {
        time::parse_future(text, clock::now()).map(|time| time.max(1))
    }
}

fn seconds(text: &str) -> Result<u32, String> {
    u32::try_from(time::parse_span(text)?.as_secs()).map_err(|_| "the span is out of range".into())
}

impl Signer {
    pub fn sign(&self, context: &Context, body: Body) -> Result<u64> {
        self.sign_draft(context, Draft::governance(body, ""))
    }

    pub fn sign_draft(&self, context: &Context, mut draft: Draft) -> Result<u64> {
        draft.details.note.clone_from(&self.reason);
        context.store(self.key.as_deref(), [draft])
    }

    async fn sign_in(&self, session: &mut Session, body: Body) -> Result<u64> {
        let index = govern(session, body, &self.reason).await;
        output::notes("warning", &session.take_notices());
        index
    }

    /// The secret is saved before it is enrolled, so that no enrolled key lacks its file.
    fn enrol_new(&self, context: &Context, mut enrolment: Enrolment, out: &Path) -> Result<Exit> {
        let (key, index) = block_on(async {
            let mut session = context.session(self.key.as_deref()).await?;
            session.lookup(Lookup::default()).await?;
            let key = Identity::generate(session.key().ledger, &enrolment.name);
            enrolment.public_key = key.enrolment(enrolment.role()).public_key;
            key.save(out)?;
            match self.sign_in(&mut session, Body::Enrolment(enrolment.clone())).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => Err(error.then(format!(
                    "if `deedbook key list` does not show the key, delete {} and try again",
                    out.display()
                ))),
                outcome => Ok((key, outcome.inspect_err(|_| drop(std::fs::remove_file(out)))?)),
            }
        })?;
        enrolled(
            context,
            &enrolment,
            key.id(),
            index,
            &format!(" Its secret is in {}.", out.display()),
        )
    }
}

fn enrolled(
    context: &Context,
    enrolment: &Enrolment,
    id: KeyId,
    index: u64,
    more: &str,
) -> Result<Exit> {
    let (name, role) = (&enrolment.name, enrolment.role().word());
    let object = json!({"name": name, "id": id.to_string(), "role": role, "index": index});
    output::either(
        context.json,
        object,
        format!("Enrolled the {role} key `{name}`, at index {index}.{more}"),
    )?;
    Ok(Exit::Yes)
}

fn done(context: &Context, name: &str, index: u64, what: &str) -> Result<Exit> {
    output::either(
        context.json,
        json!({"name": name, "index": index}),
        format!("{what} `{name}`, at index {index}."),
    )?;
    Ok(Exit::Yes)
}

/// The latest row of this name.
fn named<Row: Question>(
    context: &Context,
    name: &str,
    name_of: impl Fn(&Row) -> &str,
    sort: &str,
) -> Result<Row> {
    let rows = context.source()?.pages::<Row>(&Query::default()).collect()?.rows;
    rows.into_iter().rfind(|row| name_of(row) == name).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("no {sort} is named `{name}`"))
            .then(format!("`deedbook {sort} list` shows the names"))
    })
}

fn from_hex(text: &str) -> Result<bytes::Bytes> {
    Ok(hex::decode(text).map_err(Error::invalid_from)?.into())
}

/// An id needs no read token, which an issuer may not have.
fn key_id(context: &Context, name: &str) -> Result<bytes::Bytes> {
    match (named(context, name, |row: &KeyRow| &row.name, "key"), from_hex(name)) {
        (Ok(row), _) => from_hex(&row.id),
        (Err(_), Ok(id)) if KeyId::from_slice(&id).is_some() => Ok(id),
        (Err(error), _) => Err(error),
    }
}

fn successor(old: KeyRow) -> Result<Enrolment> {
    let role = |word: &String| Role::from_word(word).unwrap_or_default().into();
    let is_revoked = old.revoked_at.is_some();
    Ok(Enrolment {
        replaces: if is_revoked { Default::default() } else { from_hex(&old.id)? },
        role: role(&old.role),
        may_issue: old.may_issue.iter().map(role).collect(),
        expires: old.expires.map_or(0, |time| time.as_microsecond()),
        run: old.run.unwrap_or_default(),
        grace_seconds: old.grace_seconds,
        name: old.name,
        principal: old.principal,
        agents: old.agents,
        local: old.local,
        ..Enrolment::default()
    })
}

impl NewKey {
    fn run(self, context: &Context) -> Result<Exit> {
        if self.role != Role::Issuer && !self.may_issue.is_empty() {
            return Err(Error::invalid("--may-issue is only for the role issuer"));
        }
        if self.run.as_deref() == Some("") {
            return Err(Error::invalid("--run is empty, which would allow every run"));
        }
        let mut enrolment = Enrolment {
            principal: self.principal.unwrap_or_else(|| self.name.clone()),
            name: self.name,
            role: self.role.into(),
            agents: self.agents,
            run: self.run.unwrap_or_default(),
            expires: self.expires,
            grace_seconds: self.grace,
            may_issue: self.may_issue.into_iter().map(Into::into).collect(),
            ..Enrolment::default()
        };
        let Some(ssh) = self.ssh else {
            return self.signer.enrol_new(context, enrolment, &self.out.unwrap_or_default());
        };
        let public = ssh::public_key(&ssh)?;
        enrolment.public_key = public.to_vec().into();
        let index = self.signer.sign(context, Body::Enrolment(enrolment.clone()))?;
        enrolled(
            context,
            &enrolment,
            KeyId::of(&public),
            index,
            " Its holder gives the private key to --key.",
        )
    }
}

impl KeyCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::New(new) => new.run(context),
            Self::Rotate { name, out, signer } => signer.enrol_new(
                context,
                successor(named(context, &name, |row: &KeyRow| &row.name, "key")?)?,
                &out,
            ),
            Self::Revoke { name, signer } => {
                let body = Body::Revocation(Revocation { key: key_id(context, &name)? });
                done(context, &name, signer.sign(context, body)?, "Revoked the key")
            }
            Self::Compromise { name, from, signer } => {
                let body =
                    Body::Compromise(Compromise { key: key_id(context, &name)?, from_index: from });
                done(
                    context,
                    &name,
                    signer.sign(context, body)?,
                    "Recorded the compromise of the key",
                )
            }
            Self::List => read::print::<KeyRow>(
                &context.source()?,
                Query::default(),
                Some(usize::MAX),
                read::Format::of(context),
            ),
        }
    }
}

pub(super) fn new_token(
    name: &str,
    agents: Vec<String>,
    expires: i64,
    write: bool,
) -> (String, Body) {
    let token = format!("dbk_{}", hex::encode(rand::random::<[u8; 32]>()));
    let digest = hash::token(&token).to_vec().into();
    (token, Body::Token(Token { name: name.to_owned(), digest, agents, expires, write }))
}

impl TokenCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::New { name, agents, expires, write, signer } => {
                let (token, body) = new_token(&name, agents, expires, write);
                let index = signer.sign(context, body)?;
                let object = json!({"name": name, "token": token, "expires": time::stated(expires), "index": index});
                output::either(context.json, object, token).map(|()| Exit::Yes)
            }
            Self::Revoke { name, signer } => {
                let digest =
                    from_hex(&named(context, &name, |row: &TokenRow| &row.name, "token")?.digest)?;
                let index =
                    signer.sign(context, Body::TokenRevocation(TokenRevocation { digest }))?;
                done(context, &name, index, "Revoked the token")
            }
            Self::List => read::print::<TokenRow>(
                &context.source()?,
                Query::default(),
                Some(usize::MAX),
                read::Format::of(context),
            ),
        }
    }
}
