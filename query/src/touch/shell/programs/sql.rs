//! The tables and databases that plain SQL statements name.

use deedbook_proto::v1::Verb::{self, Create, Delete, Read, Update};

use crate::touch::shell::is_among;

/// Words that may stand before `(` without calling something that could touch a table.
const BEFORE_PARENTHESIS: &str = "select from join on using where and or not in exists any all as \
    values set by over filter when then else case having between like distinct union conflict key \
    unique check default count sum min max avg coalesce nullif lower upper length now round abs \
    cast extract substring trim date_trunc to_char concat version current_database varchar char \
    numeric decimal timestamp row_number string_agg array_agg gen_random_uuid";

#[derive(Default)]
pub struct Effects {
    pub uses: Vec<(Object, Verb)>,
    pub is_opaque: bool,
    pub may_roll_back: bool,
}

pub enum Object {
    Database(String),
    Table(String),
}

#[derive(PartialEq, Eq)]
enum Token {
    /// In lower case.
    Word(String),
    QuotedName(String),
    Text,
    Mark(char),
}

pub fn read(text: &str) -> Effects {
    let mut tokens = Vec::new();
    let mut effects = Effects::default();
    if tokenise(text, &mut tokens).is_none() {
        tokens.truncate(tokens.iter().rposition(|token| *token == Token::Mark(';')).unwrap_or(0));
        effects.is_opaque = true;
        effects.may_roll_back = true;
    }
    let mut is_in_transaction = false;
    for statement in tokens.split(|token| *token == Token::Mark(';')) {
        let mut rest = Tokens(statement);
        if rest.eat("begin") || rest.eat("start") {
            is_in_transaction = true;
        } else if rest.eat("commit") || rest.eat("end") {
            is_in_transaction = false;
        } else if rest.eat("rollback") || rest.eat("abort") {
            effects.may_roll_back = true;
        } else if rest.eat("set") {
            // A new search path changes what every later name means.
            if !rest.eat("statement_timeout") && !rest.eat("lock_timeout") {
                effects.is_opaque = true;
                effects.may_roll_back = true;
                break;
            }
        } else if !statement.is_empty() {
            effects.is_opaque |= effects.statement(rest).is_none();
        }
    }
    effects.may_roll_back |= is_in_transaction;
    effects
}

impl Effects {
    fn statement(&mut self, mut rest: Tokens) -> Option<()> {
        let cascades = rest.0.last().is_some_and(|last| last.is("cascade"));
        let mut is_in_from = false;
        for (start, verb) in [("drop database", Delete), ("create database", Create)] {
            if rest.eat(start) {
                rest.eat("if exists");
                self.uses.push((Object::Database(rest.name()?), verb));
                return Some(());
            }
        }
        if rest.eat("drop table") || rest.eat("drop view") || rest.eat("truncate") {
            rest.eat("table");
            self.table(&mut rest, Delete)?;
            while rest.eat_mark(',') {
                self.table(&mut rest, Delete)?;
            }
        } else if rest.eat("delete from") {
            self.table(&mut rest, Delete)?;
            is_in_from = rest.eat("using");
        } else if rest.eat("insert into") || rest.eat("update") {
            self.table(&mut rest, Update)?;
        } else if rest.eat("alter table") {
            self.table(&mut rest, Update)?;
            if rest.eat("rename to") {
                return None;
            }
        } else if rest.eat("create table") || rest.eat("create view") {
            self.table(&mut rest, Create)?;
        } else if rest.eat("create index") || rest.eat("create unique index") {
            rest.0 = &rest.0[rest.0.iter().position(|token| token.is("on"))? + 1..];
            return self.table(&mut rest, Update);
        } else if !rest.eat("select") {
            return None;
        }
        self.sources(rest, is_in_from)?;
        (!cascades).then_some(())
    }

    fn table(&mut self, rest: &mut Tokens, verb: Verb) -> Option<()> {
        let _ = rest.eat("if exists") || rest.eat("if not exists");
        rest.eat("only");
        let mut name = rest.name()?;
        if rest.eat_mark('.') {
            let table = rest.name()?;
            name = if name == "public" { table } else { format!("{name}.{table}") };
        }
        let is_call = verb == Read && rest.0.first() == Some(&Token::Mark('('));
        if is_call || rest.eat_mark('.') {
            return None;
        }
        self.uses.push((Object::Table(name), verb));
        Some(())
    }

    /// The tables after `FROM` and `JOIN`, in subqueries too.
    fn sources(&mut self, mut rest: Tokens, starts_with_table: bool) -> Option<()> {
        #[derive(Clone, Copy, PartialEq)]
        enum Clause {
            /// Parentheses without a query, where `FROM` is that of `EXTRACT(x FROM y)`.
            Expression,
            Query,
            From,
        }
        let mut clauses = vec![if starts_with_table { Clause::From } else { Clause::Query }];
        let mut wants_table = starts_with_table;
        while let Some((token, after)) = rest.0.split_first() {
            if std::mem::take(&mut wants_table) {
                match token {
                    Token::Mark('(') => after.first()?.is("select").then_some(())?,
                    _ if token.is("lateral") => return None,
                    _ => {
                        self.table(&mut rest, Read)?;
                        continue;
                    }
                }
            }
            if rest.eat("is distinct from")
                || rest.eat("is not distinct from")
                || rest.eat("with time zone")
            {
                continue;
            }
            rest.0 = after;
            let clause = clauses.last_mut()?;
            let is_call = after.first() == Some(&Token::Mark('('));
            match token {
                Token::Mark('(') => clauses.push(Clause::Expression),
                Token::Mark(')') => _ = clauses.pop(),
                Token::Mark(',') => wants_table = *clause == Clause::From,
                Token::QuotedName(_) if is_call => self.is_opaque = true,
                Token::Word(word) => match word.as_str() {
                    "with" | "into" | "table" | "using" if !is_call => return None,
                    "from" | "join" if *clause != Clause::Expression => {
                        *clause = Clause::From;
                        wants_table = true;
                    }
                    "select" => *clause = Clause::Query,
                    "where" | "group" | "order" | "having" | "window" | "returning" | "set"
                    | "for"
                        if *clause == Clause::From =>
                    {
                        *clause = Clause::Query
                    }
                    _ => self.is_opaque |= is_call && !is_among(word, BEFORE_PARENTHESIS),
                },
                _ => {}
            }
        }
        Some(())
    }
}

impl Token {
    fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word == keyword)
    }
}

struct Tokens<'a>(&'a [Token]);

impl Tokens<'_> {
    /// Skips these keywords if they all come next.
    fn eat(&mut self, keywords: &str) -> bool {
        let mut rest = self.0.iter();
        let found = keywords.split(' ').all(|word| rest.next().is_some_and(|next| next.is(word)));
        if found {
            self.0 = rest.as_slice();
        }
        found
    }

    fn eat_mark(&mut self, mark: char) -> bool {
        self.0.strip_prefix(&[Token::Mark(mark)]).map(|rest| self.0 = rest).is_some()
    }

    fn name(&mut self) -> Option<String> {
        let [Token::Word(name) | Token::QuotedName(name), rest @ ..] = self.0 else { return None };
        self.0 = rest;
        Some(name.clone())
    }
}

/// Stops at what needs psql or the server to make sense of: backslashes, dollar quotes, nested
/// comments.
fn tokenise(mut text: &str, tokens: &mut Vec<Token>) -> Option<()> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    while let Some(first) = text.chars().next() {
        let after = &text[first.len_utf8()..];
        text = match first {
            '\\' | '$' => return None,
            '-' if after.starts_with('-') => after.split_once('\n').map_or("", |(_, rest)| rest),
            '/' if after.starts_with('*') => {
                after[1..].split_once("*/").filter(|(comment, _)| !comment.contains("/*"))?.1
            }
            '\'' => {
                tokens.push(Token::Text);
                after.split_once('\'').filter(|(inside, _)| !inside.ends_with('\\'))?.1
            }
            '"' => {
                let (name, rest) = after.split_once('"').filter(|(_, r)| !r.starts_with('"'))?;
                tokens.push(Token::QuotedName(name.into()));
                rest
            }
            _ if is_word(first) => {
                let rest = text.trim_start_matches(is_word);
                tokens.push(Token::Word(text[..text.len() - rest.len()].to_ascii_lowercase()));
                rest
            }
            _ => {
                if !first.is_whitespace() {
                    tokens.push(Token::Mark(first));
                }
                after
            }
        };
    }
    Some(())
}
