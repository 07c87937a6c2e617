//! The text of a cmd.exe command line to a script.

use std::{iter::Peekable, mem, str::Chars};

use crate::touch::shell::{
    syntax::{Body, Joint, Part, Parts, Redirect, Script, Statement},
    word::is_name,
};

enum Token {
    Word(Parts),
    Joint(Joint),
    Write,
    Read,
}

pub fn parse(text: &str) -> Script {
    let mut script = Script::new();
    let mut joint = Joint::Then;
    let mut pending = Vec::new();
    // All that follows an `if` on its line depends on it.
    let mut is_conditional = false;
    for line in text.lines() {
        for token in tokens(line).into_iter().chain([Token::Joint(Joint::Then)]) {
            let Token::Joint(next) = token else {
                pending.push(token);
                continue;
            };
            if !pending.is_empty() {
                let mut statement = statement(mem::take(&mut pending), &mut is_conditional);
                if is_conditional {
                    statement = Statement::new(joint, Body::Branches(vec![vec![statement]]));
                }
                script.push(Statement { joint, ..statement });
            }
            joint = next;
        }
    }
    script
}

fn statement(tokens: Vec<Token>, is_conditional: &mut bool) -> Statement {
    let mut words = Vec::new();
    let mut redirects = Vec::new();
    let mut tokens = tokens.into_iter();
    while let Some(token) = tokens.next() {
        let is_write = matches!(token, Token::Write);
        match token {
            Token::Word(word) => words.push(word),
            _ => match tokens.next() {
                Some(Token::Word(path)) if is(&path, "nul") => {}
                Some(Token::Word(path)) if is_write => redirects.push(Redirect::Write(path)),
                Some(Token::Word(path)) => redirects.push(Redirect::Read { path, is_stdin: true }),
                _ => return Statement::new(Joint::Then, Body::Unreadable),
            },
        }
    }
    let is_at = |at: usize, keyword| words.get(at).is_some_and(|word| is(word, keyword));
    let test = 1 + usize::from(is_at(1, "not"));
    if is_at(0, "if") && (is_at(test, "exist") || is_at(test, "defined")) {
        *is_conditional = true;
        words.drain(..words.len().min(test + 2));
    }
    let body = Body::Command { assignments: Vec::new(), words };
    Statement { redirects, ..Statement::new(Joint::Then, body) }
}

fn is(word: &Parts, keyword: &str) -> bool {
    matches!(&word[..], [Part::Quoted(text)] if text.eq_ignore_ascii_case(keyword))
}

/// Brackets are taken for the ends of commands, which lists all that is in them.
fn tokens(line: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut word = Parts::new();
    let mut is_quoted = false;
    let mut rest = line.trim_start_matches('@').chars().peekable();
    while let Some(character) = rest.next() {
        let token = match character {
            '"' => {
                is_quoted = !is_quoted;
                continue;
            }
            '%' => {
                variable(&mut rest, &mut word);
                continue;
            }
            _ if is_quoted || !" \t&|<>()^".contains(character) => {
                push(&mut word, character);
                continue;
            }
            '^' => {
                push(&mut word, rest.next().unwrap_or('^'));
                continue;
            }
            '&' if rest.next_if_eq(&'&').is_some() => Some(Token::Joint(Joint::And)),
            '|' if rest.next_if_eq(&'|').is_some() => Some(Token::Joint(Joint::Or)),
            '|' => Some(Token::Joint(Joint::Pipe)),
            '&' | '(' | ')' => Some(Token::Joint(Joint::Then)),
            '<' => Some(Token::Read),
            '>' => {
                if is(&word, "1") || is(&word, "2") {
                    word.clear();
                }
                rest.next_if_eq(&'>');
                let is_descriptor = rest.next_if_eq(&'&').and_then(|_| rest.next()).is_some();
                (!is_descriptor).then_some(Token::Write)
            }
            _ => None,
        };
        if !word.is_empty() {
            tokens.push(Token::Word(mem::take(&mut word)));
        }
        tokens.extend(token);
    }
    tokens.extend((!word.is_empty()).then_some(Token::Word(word)));
    tokens
}

fn push(word: &mut Parts, character: char) {
    match word.last_mut() {
        Some(Part::Quoted(text)) => text.push(character),
        _ => word.push(Part::Quoted(character.into())),
    }
}

/// Reads what follows a `%`.
fn variable(rest: &mut Peekable<Chars>, word: &mut Parts) {
    let mut name = String::new();
    while let Some(character) = rest.next_if(|it| it.is_ascii_alphanumeric() || *it == '_') {
        name.push(character.to_ascii_uppercase());
    }
    let is_whole = rest.next_if_eq(&'%').is_some() && is_name(&name);
    word.push(match name.as_str() {
        "USERPROFILE" if is_whole => Part::Variable { name: "HOME".into(), is_quoted: true },
        _ => Part::Unknown { scripts: Vec::new(), is_quoted: true },
    });
}
