//! Which parameters a question takes. Each question declares them once, and the command line, the
//! HTTP API, its OpenAPI document and the console all follow that declaration.

use crate::{engine::query::Query, error::QueryError};

macro_rules! parameters {
    ($($variant:ident $name:literal $field:ident,)+) => {
        /// A field of [`Query`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Parameter {
            $(#[doc = concat!("[`Query::", stringify!($field), "`].")] $variant,)+
        }

        impl Parameter {
            const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name in a URL.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            fn is_given(self, query: &Query) -> bool {
                // This fails to compile if `Query` has a field that the list below lacks.
                let Query { $($field),+ } = query;
                match self {
                    $(Self::$variant => $field.is_some(),)+
                }
            }

            fn clear(self, query: &mut Query) {
                match self {
                    $(Self::$variant => query.$field = None,)+
                }
            }
        }
    };
}

// Forms, documents and errors list parameters in this order.
parameters! {
    Reference "ref" reference,
    Commit "commit" commit,
    Source "source" source,
    Resource "resource" resource,
    Text "text" text,
    Incident "incident" incident,
    Index "index" index,
    Severity "severity" severity,
    Code "code" code,
    Verb "verb" verb,
    Agent "agent" agent,
    Run "run" run,
    Class "class" class,
    Environment "environment" environment,
    Person "person" person,
    Machine "machine" machine,
    Repository "repository" repository,
    Branch "branch" branch,
    Since "since" since,
    Until "until" until,
    Opaque "opaque" opaque,
    Indirect "indirect" indirect,
    Last "last" last,
    To "to" to,
    Policy "policy" policy,
    Exact "exact" exact,
    Limit "limit" limit,
    Cursor "cursor" cursor,
}

/// The parameters that one question takes, and those among them that it cannot do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameters {
    /// One bit for each [`Parameter`].
    taken: u64,
    required: u64,
}

const fn bits(mut parameters: &[Parameter]) -> u64 {
    let mut bits = 0;
    while let [first, rest @ ..] = parameters {
        bits |= 1 << *first as u32;
        parameters = rest;
    }
    bits
}

impl Parameters {
    /// `limit` and `cursor`, which every question takes.
    pub const PAGING: Self =
        Self { taken: bits(&[Parameter::Limit, Parameter::Cursor]), required: 0 };

    /// Paging, and the filters that lists share.
    pub const FILTERS: Self = Self::PAGING.with(&[
        Parameter::Agent,
        Parameter::Run,
        Parameter::Class,
        Parameter::Environment,
        Parameter::Since,
        Parameter::Until,
    ]);

    /// The shared filters, and those that read content.
    pub(crate) const CONTENT_FILTERS: Self = Self::FILTERS.with(&[
        Parameter::Resource,
        Parameter::Opaque,
        Parameter::Person,
        Parameter::Machine,
        Parameter::Repository,
        Parameter::Branch,
    ]);

    /// Adds optional parameters. Whatever takes an id that may be cut also takes `exact`.
    pub(crate) const fn with(self, optional: &[Parameter]) -> Self {
        let has_id = bits(optional) & bits(&[Parameter::Run, Parameter::Reference]) != 0;
        let exact = if has_id { bits(&[Parameter::Exact]) } else { 0 };
        Self { taken: self.taken | bits(optional) | exact, ..self }
    }

    /// Adds a parameter that must be given.
    pub(crate) const fn requiring(self, parameter: Parameter) -> Self {
        Self { required: self.required | bits(&[parameter]), ..self.with(&[parameter]) }
    }

    /// Whether the question takes this parameter.
    pub fn takes(self, parameter: Parameter) -> bool {
        self.taken & bits(&[parameter]) != 0
    }

    /// Whether the question cannot do without this parameter.
    pub fn requires(self, parameter: Parameter) -> bool {
        self.required & bits(&[parameter]) != 0
    }

    /// Every parameter that the question takes.
    pub fn iter(self) -> impl Iterator<Item = Parameter> {
        Parameter::ALL.iter().copied().filter(move |parameter| self.takes(*parameter))
    }

    pub(crate) fn others(self) -> impl Iterator<Item = Parameter> {
        Parameter::ALL.iter().copied().filter(move |parameter| !self.takes(*parameter))
    }

    /// Refuses the name of a parameter that `question` does not take.
    pub fn check_name(self, question: &str, name: &str) -> Result<(), QueryError> {
        if self.iter().any(|parameter| parameter.name() == name) {
            return Ok(());
        }
        let taken: Vec<_> = self.iter().map(Parameter::name).collect();
        Err(QueryError::BadQuery(format!(
            "`{question}` has no parameter `{}`; it takes {}",
            crate::text::shorten(name.to_owned()),
            taken.join(", ")
        )))
    }

    /// Refuses a query that gives any other parameter, as the answer would seem to have applied it.
    pub(crate) fn check(self, question: &str, query: &Query) -> Result<(), QueryError> {
        match self.others().find(|parameter| parameter.is_given(query)) {
            Some(other) => self.check_name(question, other.name()),
            None => Ok(()),
        }
    }

    /// Leaves out of `query` what the question does not take, for a caller that has chosen to ask
    /// more widely than its own filter.
    pub(crate) fn keep_in(self, mut query: Query) -> Query {
        for other in self.others() {
            other.clear(&mut query);
        }
        query
    }
}
