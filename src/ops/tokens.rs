//! Making and revoking the tokens that read over HTTP, or send telemetry.

use deedbook_proto::{
    hash,
    v1::{Token, TokenRevocation, governance::Body},
};
use deedbook_query::{Query, answers::TokenRow, personal_token, time};
use jiff::Timestamp;
use serde::Serialize;

use super::operator::{Author, Operator};
use crate::{Error, ErrorKind, Result};

/// A token that the ledger now accepts. Its secret is shown here and never again.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Issued {
    /// The token's name.
    pub name: String,
    /// The secret. The ledger keeps only its hash.
    pub token: String,
    /// When it stops working, if ever.
    pub expires: Option<Timestamp>,
    /// The record that grants it.
    pub index: u64,
}

/// A token that the ledger now refuses.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Revoked {
    /// The token's name.
    pub name: String,
    /// The record that revokes it.
    pub index: u64,
}

fn new_secret() -> String {
    format!("dbk_{}", hex::encode(rand::random::<[u8; 32]>()))
}

fn grant(secret: &str, terms: Token) -> Body {
    Body::Token(Token { digest: hash::token(secret).to_vec().into(), ..terms })
}

/// Makes a secret. Returns it, and the record that grants it on these terms.
pub fn generate(terms: Token) -> (String, Body) {
    let secret = new_secret();
    let grant = grant(&secret, terms);
    (secret, grant)
}

/// Makes a token, and grants it on these terms.
pub fn issue(operator: &Operator, author: Author, terms: Token) -> Result<Issued> {
    issue_secret(operator, author, terms, new_secret())
}

/// Makes a token that reads only one person's runs, and grants it on these terms.
pub fn issue_for(
    operator: &Operator,
    author: Author,
    terms: Token,
    person: &str,
) -> Result<Issued> {
    if person.trim().is_empty() {
        return Err(Error::invalid("the person's name is empty"));
    }
    let secret = personal_token(&new_secret(), person);
    issue_secret(operator, author, Token { one_person: true, ..terms }, secret)
}

fn issue_secret(
    operator: &Operator,
    author: Author,
    terms: Token,
    token: String,
) -> Result<Issued> {
    let name = terms.name.clone();
    let expires = time::stated(terms.expires);
    let index = operator.govern(author, grant(&token, terms))?;
    Ok(Issued { name, token, expires, index })
}

/// Refuses the latest token of this name from now on.
pub fn revoke(operator: &Operator, author: Author, name: &str) -> Result<Revoked> {
    let tokens = operator.rows::<TokenRow>(&Query::default())?;
    let token = tokens.into_iter().rfind(|token| token.name == name).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("no token is named `{name}`"))
            .then("`deedbook token list` shows the names")
    })?;
    let digest = hex::decode(token.digest).map_err(Error::invalid_from)?.into();
    let index = operator.govern(author, Body::TokenRevocation(TokenRevocation { digest }))?;
    Ok(Revoked { name: token.name, index })
}
