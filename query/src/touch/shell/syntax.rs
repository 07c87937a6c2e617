//! The parts of a script that bear on what it touches.

use std::rc::Rc;

/// The word that stands for the comma of a list in PowerShell.
pub const LIST_MARK: &str = ",";

/// Statements in the order of the text. Their joints say how they group.
pub type Script = Vec<Statement>;

pub struct Statement {
    pub joint: Joint,
    pub body: Body,
    pub redirects: Vec<Redirect>,
    pub is_negated: bool,
    /// An `&` follows, which sends the whole list that ends here to the background.
    pub is_background: bool,
}

/// What stands between a statement and the one before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Joint {
    Then,
    And,
    Or,
    Pipe,
}

pub enum Body {
    Command {
        assignments: Vec<Assignment>,
        words: Vec<Parts>,
    },
    Group(Script),
    Subshell(Script),
    /// The conditions and arms of an `if` or a `case`.
    Branches(Vec<Script>),
    For {
        variable: String,
        values: Vec<Parts>,
        body: Script,
    },
    /// The condition and body of any other loop.
    Loop(Script),
    Function {
        name: String,
        body: Rc<Script>,
    },
    /// A test or arithmetic, of which only the substitutions matter.
    Expression(Parts),
    Unreadable,
}

pub struct Assignment {
    pub name: String,
    pub value: Parts,
}

pub enum Redirect {
    Read {
        path: Parts,
        is_stdin: bool,
    },
    Write(Parts),
    /// A here-document or here-string.
    Text {
        text: Parts,
        is_stdin: bool,
    },
}

/// A word before expansion.
pub type Parts = Vec<Part>;

pub enum Part {
    /// Text in which `*`, `~` and braces are special.
    Bare(String),
    Quoted(String),
    Variable {
        name: String,
        is_quoted: bool,
    },
    /// Text that only running the script would give, with the substitutions in it.
    Unknown {
        scripts: Vec<Script>,
        is_quoted: bool,
    },
    /// `$(...)`.
    Substitution {
        script: Script,
        is_quoted: bool,
    },
    /// `<(...)` or `>(...)`.
    Process(Script),
}

impl Statement {
    pub fn new(joint: Joint, body: Body) -> Self {
        Self { joint, body, redirects: Vec::new(), is_negated: false, is_background: false }
    }
}

impl Body {
    pub const NOTHING: Self = Self::Command { assignments: Vec::new(), words: Vec::new() };
}

pub fn unreadable() -> Script {
    vec![Statement::new(Joint::Then, Body::Unreadable)]
}
