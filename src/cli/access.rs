//! The commands that govern keys and tokens.

use std::path::PathBuf;

use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use deedbook_proto::{
    Word,
    v1::{Enrolment, Role, Token},
};
use deedbook_query::{
    answers::{KeyRow, TokenRow},
    time,
};
use deedbook_sdk::clock;

use super::{Context, Exit, filters::Filters, tables::Tabular};
use crate::{
    Error, Result,
    ops::{
        Author,
        keys::{self, Enrolled, Revoked},
        tokens,
    },
};

#[derive(Subcommand)]
pub(super) enum KeyCommand {
    /// Make a key and enrol it, or enrol an OpenSSH public key
    #[command(after_help = "\
Examples:
  deedbook key new ci --role executor --agent deployer --out ci.key
  deedbook key new on-call --role approver --ssh ~/.ssh/id_ed25519.pub
  deedbook key new run-42 --role agent --agent coder --run 42 --expires 2h \\
    --key issuer.key --out run.key")]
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
        /// The person whose runs it is limited to, as `deedbook runs` names them
        #[arg(long, conflicts_with = "write")]
        person: Option<String>,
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

// Who signs a governance record, and why.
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
    /// An agent that it may write about [default: NAME for the role agent, and otherwise all]
    #[arg(long = "agent", value_name = "AGENT")]
    agents: Vec<String>,
    /// Let a key of the role agent write about every agent
    #[arg(long, conflicts_with = "agents")]
    all_agents: bool,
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

/// Parses a time to come into microseconds since 1970, of which zero means never.
pub(super) fn expiry(text: &str) -> Result<i64, String> {
    if text == "never" {
        return Ok(0);
    }
    time::parse_future(text, clock::now()).map(|time| time.max(1))
}

fn seconds(text: &str) -> Result<u32, String> {
    u32::try_from(time::parse_span(text)?.as_secs()).map_err(|_| "the span is out of range".into())
}

impl Signer {
    pub fn author(&self) -> Author<'_> {
        Author { key: self.key.as_deref(), reason: &self.reason }
    }
}

/// Lists every row, however many there are.
fn list_all<Row: Tabular>(context: &Context) -> Result<Exit> {
    Filters::<Row>::default().print(context, |query| query.limit = Some(usize::MAX))
}

fn print_enrolled(context: &Context, key: &Enrolled, about_secret: &str) -> Result<()> {
    let Enrolled { name, role, index, .. } = key;
    context
        .print(key, format!("Enrolled the {role} key `{name}`, at index {index}. {about_secret}"))
}

fn print_revoked(context: &Context, key: &Revoked, what: &str) -> Result<()> {
    context.print(key, format!("{what} `{}`, at index {}.", key.name, key.index))
}

impl NewKey {
    fn run(self, context: &Context) -> Result<()> {
        if self.role != Role::Issuer && !self.may_issue.is_empty() {
            return Err(Error::invalid("--may-issue is only for the role issuer"));
        }
        if self.run.as_deref() == Some("") {
            return Err(Error::invalid("--run is empty, which would allow every run"));
        }
        let mut agents = self.agents;
        // Otherwise one agent could report failures in another's name.
        if self.role == Role::Agent && agents.is_empty() && !self.all_agents {
            agents.push(self.name.clone());
        }
        let enrolment = Enrolment {
            principal: self.principal.unwrap_or_else(|| self.name.clone()),
            name: self.name,
            role: self.role.into(),
            agents,
            run: self.run.unwrap_or_default(),
            expires: self.expires,
            grace_seconds: self.grace,
            may_issue: self.may_issue.into_iter().map(Into::into).collect(),
            ..Enrolment::default()
        };
        let operator = context.operator()?;
        if let Some(public_key) = self.ssh {
            let key = keys::enrol_ssh(&operator, self.signer.author(), enrolment, &public_key)?;
            return print_enrolled(context, &key, "Its holder gives the private key to --key.");
        }
        let out = self.out.unwrap_or_default();
        let key = keys::create(&operator, self.signer.author(), enrolment, &out)?;
        print_enrolled(context, &key, &format!("Its secret is in {}.", out.display()))
    }
}

impl KeyCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::New(new) => new.run(context)?,
            Self::Rotate { name, out, signer } => {
                let key = keys::rotate(&context.operator()?, signer.author(), &name, &out)?;
                print_enrolled(context, &key, &format!("Its secret is in {}.", out.display()))?;
            }
            Self::Revoke { name, signer } => {
                let key = keys::revoke(&context.operator()?, signer.author(), &name)?;
                print_revoked(context, &key, "Revoked the key")?;
            }
            Self::Compromise { name, from, signer } => {
                let key = keys::compromise(&context.operator()?, signer.author(), &name, from)?;
                print_revoked(context, &key, "Recorded the compromise of the key")?;
            }
            Self::List => return list_all::<KeyRow>(context),
        }
        Ok(Exit::Yes)
    }
}

impl TokenCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::New { name, agents, person, expires, write, signer } => {
                let terms = Token { name, agents, expires, write, ..Token::default() };
                let operator = context.operator()?;
                let issued = match person {
                    Some(person) => tokens::issue_for(&operator, signer.author(), terms, &person)?,
                    None => tokens::issue(&operator, signer.author(), terms)?,
                };
                context.print(&issued, &issued.token)?;
            }
            Self::Revoke { name, signer } => {
                let token = tokens::revoke(&context.operator()?, signer.author(), &name)?;
                let sentence = format!("Revoked the token `{name}`, at index {}.", token.index);
                context.print(&token, sentence)?;
            }
            Self::List => return list_all::<TokenRow>(context),
        }
        Ok(Exit::Yes)
    }
}
