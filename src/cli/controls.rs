//! The commands that set the policy and freeze work.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, builder::NonEmptyStringValueParser};
use deedbook_proto::v1::{Freeze, governance::Body};
use deedbook_query::{
    POLICY_BYTES_MAX, Policy, Query,
    answers::{FreezeRow, PolicyRow},
    text::counted,
    time,
};
use deedbook_sdk::{clock, input, redact::Redactor};
use serde_json::json;

use super::{
    Context, Exit,
    access::{Signer, expiry},
    output, read,
    tables::when,
};
use crate::{Error, Result, ops::admin::policy_draft};

#[derive(Subcommand)]
pub(super) enum Controls {
    /// Set, show and check the policy
    #[command(subcommand, after_help = "Example:\n  deedbook policy set policy.toml")]
    Policy(PolicyCommand),
    /// Freeze work: what runs anyway is a finding, and enforcing executors refuse it
    #[command(
        after_help = "Example:\n  deedbook freeze --environment prod --until 3d --reason 'holiday freeze'"
    )]
    Freeze {
        #[command(flatten)]
        scope: Scope,
        /// When it ends by itself: a time, or a span from now such as 3d
        #[arg(long, value_name = "TIME", value_parser = expiry, default_value = "never")]
        until: i64,
    },
    /// Lift the freeze that has the same agent, class and environment
    #[command(after_help = "Example:\n  deedbook unfreeze --environment prod")]
    Unfreeze(Scope),
    /// List the freezes in force
    #[command(after_help = "Example:\n  deedbook freezes")]
    Freezes,
}

#[derive(Subcommand)]
pub(super) enum PolicyCommand {
    /// Store a policy file. It governs what runs from now on
    #[command(
        after_help = "Example:\n  deedbook policy set policy.toml --reason 'deploys need tests'"
    )]
    Set {
        file: PathBuf,
        #[command(flatten)]
        signer: Signer,
    },
    /// Print the policy in force
    #[command(after_help = "Example:\n  deedbook policy show > policy.toml")]
    Show,
    /// Check a policy file, without a ledger
    #[command(after_help = "Example:\n  deedbook policy check policy.toml")]
    Check { file: PathBuf },
}

// An unset variable in a script must not lift the freeze on everything, so none may be empty.
#[derive(Args)]
pub(super) struct Scope {
    /// Only this agent; globs are allowed
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    agent: Option<String>,
    /// Only this class. Without it, commands that only read are spared
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    class: Option<String>,
    /// Only this environment
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    environment: Option<String>,
    #[command(flatten)]
    signer: Signer,
}

/// The file's text, which is known to parse.
fn read_policy(path: &Path) -> Result<(String, Policy)> {
    let text = input::read_text(path, POLICY_BYTES_MAX as u64)?;
    if text.trim().is_empty() {
        return Err(Error::invalid("the file is empty")
            .at(path.display())
            .then("to have no rules, write `rule = []`"));
    }
    let policy = Policy::parse(&text).map_err(|error| {
        Error::invalid(format!("{}, {error}", path.display())).then("docs/policy.md lists the keys")
    })?;
    output::notes("warning", &policy.warnings());
    Ok((text, policy))
}

/// The text of the file that a `--policy` flag names.
pub(super) fn trial(policy: Option<PathBuf>) -> Result<Option<String>> {
    Ok(policy.as_deref().map(read_policy).transpose()?.map(|(text, _)| text))
}

impl PolicyCommand {
    fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Set { file, signer } => {
                let (toml, policy) = read_policy(&file)?;
                let draft = policy_draft(&toml);
                let mut redacted = draft.clone();
                Redactor::of_process()?.draft(&mut redacted);
                if redacted != draft {
                    return Err(Error::invalid(
                        "the policy seems to hold a secret, and is never erased",
                    )
                    .at(file.display()));
                }
                let (index, rules) = (signer.sign_draft(context, draft)?, policy.rule_count());
                let sentence =
                    format!("Set a policy of {}, at index {index}.", counted(rules as u64, "rule"));
                output::either(context.json, json!({"index": index, "rules": rules}), sentence)?;
            }
            Self::Show => {
                let answer = context.source()?.ask::<PolicyRow>(&Query::default())?;
                match answer.rows.first() {
                    _ if context.json => drop(output::json(&answer.rows)?),
                    None => output::note("No policy is set."),
                    Some(set) => {
                        output::note(&format!(
                            "Set by {} at {} UTC, in record {}.",
                            set.signer,
                            when(set.time),
                            set.index
                        ));
                        output::document(&set.toml)?;
                    }
                }
                return Ok(read::conclude(&answer.completeness));
            }
            Self::Check { file } => {
                let (_, policy) = read_policy(&file)?;
                let object = json!({"ok": true, "rules": policy.rule_count(), "warnings": policy.warnings()});
                let sentence = format!(
                    "The policy is sound, and has {}.",
                    counted(policy.rule_count() as u64, "rule")
                );
                output::either(context.json, object, sentence)?;
            }
        }
        Ok(Exit::Yes)
    }
}

impl Scope {
    fn set(self, context: &Context, frozen: bool, until: i64) -> Result<Exit> {
        if (1..=clock::now()).contains(&until) {
            return Err(Error::invalid("--until lies in the past"));
        }
        let patterns = [self.agent, self.class, self.environment]
            .map(|it| it.filter(|it| it != "*").unwrap_or_default());
        let named = ["agent", "class", "environment"]
            .iter()
            .zip(&patterns)
            .filter(|(_, it)| !it.is_empty());
        let named: Vec<String> =
            named.map(|(field, pattern)| format!("{field} {pattern}")).collect();
        let [agent, class, environment] = patterns;
        let index = self
            .signer
            .sign(context, Body::Freeze(Freeze { agent, class, environment, frozen, until }))?;
        let sentence = format!(
            "{} {}{}, at index {index}.",
            if frozen { "Froze" } else { "Lifted the freeze on" },
            if named.is_empty() { "everything".into() } else { named.join(", ") },
            time::stated(until)
                .map_or(String::new(), |until| format!(" until {} UTC", when(until))),
        );
        output::either(context.json, json!({"index": index, "frozen": frozen}), sentence)
            .map(|()| Exit::Yes)
    }
}

impl Controls {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Policy(policy) => policy.run(context),
            Self::Freeze { scope, until } => scope.set(context, true, until),
            Self::Unfreeze(scope) => scope.set(context, false, 0),
            Self::Freezes => read::Filters::default().list::<FreezeRow>(context),
        }
    }
}
