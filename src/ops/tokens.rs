//! Making and revoking the tokens that read over HTTP, or send telemetry.

use deedbook_proto::{
    hash,
    v1::{Token, TokenRevocation, governance::Body},
};
use deedbook_query::{Query, answers::TokenRow, time};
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

/// Makes a secret. Returns it, and the record that grants it on these terms.
pub fn generate(terms: Token) -> (String, Body) {
    let secret = format!("dbk_{}", hex::encode(rand::random::<[u8; 32]>()));
    let digest = hash::token(&secret).to_vec().into();
    (secret, Body::Token(Token { digest, ..terms }))
}

/// Makes a token, and grants it on these terms.
pub fn issue(operator: &Operator, author: Author, terms: Token) -> Result<Issued> {
    let name = terms.name.clone();
    let expires = time::stated(terms.expires);
    let (token, grant) = generate(terms);
    let index = operator.govern(author, grant)?;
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
