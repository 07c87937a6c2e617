//! The flags of a question, which come from the parameters that it declares.

use std::{marker::PhantomData, num::NonZeroUsize};

use clap::{
    Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches,
    builder::{PossibleValuesParser, TypedValueParser},
    error::ErrorKind,
    parser::ValueSource,
    value_parser,
};
use deedbook_proto::{Word, v1::Verb};
use deedbook_query::{
    Parameter, Query, Question,
    findings::{Code, Severity},
    resource,
};

use crate::{Error, Result};

/// One flag for each parameter of `Q`, but for those that the command defines before it.
pub(super) struct Filters<Q> {
    given: Box<Query>,
    question: PhantomData<Q>,
}

/// Something that declares the parameters for which a command has flags.
pub(super) trait Filtered {
    fn parameters() -> impl Iterator<Item = Parameter>;
}

impl<Q: Question> Filtered for Q {
    fn parameters() -> impl Iterator<Item = Parameter> {
        Q::PARAMETERS.iter()
    }
}

/// Parses a flag whose values are an enum's words.
pub(super) fn word<T: Word + Send + Sync>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::WORDS.iter().map(|(_, word)| word))
        .try_map(|word| T::from_word(&word).ok_or("unknown word"))
}

/// Normalises a resource that the user named. A relative path starts from the working folder.
pub(super) fn resource_here(name: &str) -> Result<String> {
    if name.is_empty() {
        return Err(Error::invalid("the resource is empty")
            .then("name a path or a URI, or `.` for this folder"));
    }
    Ok(resource::normalise(name, &std::env::current_dir().unwrap_or_default().to_string_lossy()))
}

/// The flag of a parameter. One that says what a question is about has none: its command takes
/// that in its own way.
fn flag(parameter: Parameter) -> Option<Arg> {
    let arg = Arg::new(parameter.name()).long(parameter.name());
    let switch = arg.clone().action(ArgAction::SetTrue);
    let valued = |value_name, help| arg.value_name(value_name).help(help);
    Some(match parameter {
        Parameter::Agent => valued("AGENT", "Only this agent"),
        Parameter::Run => valued("RUN", "Only this run, by its id or an unambiguous prefix"),
        Parameter::Class => valued("CLASS", "Only this class of action, such as shell or deploy"),
        Parameter::Environment => valued("ENVIRONMENT", "Only this environment, such as prod"),
        Parameter::Person => valued("PERSON", "Only the runs for this person"),
        Parameter::Machine => valued("MACHINE", "Only the runs on this machine"),
        Parameter::Repository => valued(
            "REPOSITORY",
            "Only the runs in this repository: its URL, or the end of its path",
        ),
        Parameter::Branch => valued("BRANCH", "Only the runs that began on this branch"),
        Parameter::Exact => switch.help("Take ids as whole, and never as prefixes"),
        Parameter::Since => valued(
            "TIME",
            "From this time: RFC 3339, a date (UTC), or a span before now such as 2h",
        ),
        Parameter::Until => valued("TIME", "Up to this time, exclusive"),
        Parameter::Resource => {
            valued("RESOURCE", "Only what concerned this path, URI or glob, or anything below it")
        }
        Parameter::Incident => valued("ID", "Only this incident"),
        Parameter::Index => {
            valued("INDEX", "From the record with this index on").value_parser(value_parser!(u64))
        }
        Parameter::Verb => valued("VERB", "Only this verb").value_parser(word::<Verb>()),
        Parameter::Code => valued("CODE", "Only this code").value_parser(word::<Code>()),
        Parameter::Severity => {
            valued("SEVERITY", "Only this severity or worse").value_parser(word::<Severity>())
        }
        Parameter::Limit => {
            valued("ROWS", "At most this many rows [default: 500 in a table, all with --json]")
                .value_parser(value_parser!(NonZeroUsize))
        }
        Parameter::Opaque => {
            switch.help("Only actions with a command that could not be read in full")
        }
        Parameter::Indirect => switch.help("List only what may have reached it without naming it"),
        _ => return None,
    })
}

impl<Q> Filters<Q> {
    /// The query that the flags give.
    pub fn query(&self) -> Result<Query> {
        let mut query = Query::clone(&self.given);
        query.resource = query.resource.as_deref().map(resource_here).transpose()?;
        Ok(query)
    }
}

impl<Q> Default for Filters<Q> {
    fn default() -> Self {
        Self { given: Box::default(), question: PhantomData }
    }
}

impl<Q: Filtered> Args for Filters<Q> {
    fn augment_args(mut command: Command) -> Command {
        for flag in Q::parameters().filter_map(flag) {
            if command.get_arguments().all(|own| own.get_id() != flag.get_id()) {
                command = command.arg(flag);
            }
        }
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<Q: Filtered> FromArgMatches for Filters<Q> {
    /// Reads the flags as the parameters of a URL, so that both mean the same.
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut pairs = form_urlencoded::Serializer::new(String::new());
        let flagged = Q::parameters().filter(|parameter| flag(*parameter).is_some());
        for name in flagged.map(Parameter::name) {
            if matches.value_source(name) == Some(ValueSource::CommandLine) {
                for value in matches.get_raw(name).into_iter().flatten() {
                    pairs.append_pair(name, &value.to_string_lossy());
                }
            }
        }
        let given = serde_urlencoded::from_str(&pairs.finish())
            .map_err(|error| clap::Error::raw(ErrorKind::InvalidValue, error))?;
        Ok(Self { given, question: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
