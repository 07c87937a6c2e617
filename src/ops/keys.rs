//! Enrolling, rotating and revoking the keys that sign records.

use std::{fs, path::Path};

use bytes::Bytes;
use deedbook_proto::{
    KeyId, Word,
    stream::Draft,
    v1::{Compromise, Enrolment, Lookup, Revocation, Role, governance::Body},
};
use deedbook_query::{Query, answers::KeyRow};
use deedbook_sdk::keys::Identity;
use serde::Serialize;

use super::operator::{Author, Operator};
use crate::{Error, ErrorKind, Result, runtime::block_on, ssh};

/// A key that the ledger now knows.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Enrolled {
    /// The key's name.
    pub name: String,
    /// The key's id, in hexadecimal.
    pub id: String,
    /// What it may write.
    pub role: &'static str,
    /// The enrolment's record.
    pub index: u64,
}

/// A key that the ledger now refuses.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Revoked {
    /// The name or id that was given.
    pub name: String,
    /// The record that revokes it.
    pub index: u64,
}

impl Enrolled {
    fn new(enrolment: Enrolment, id: KeyId, index: u64) -> Self {
        Self { role: enrolment.role().word(), name: enrolment.name, id: id.to_string(), index }
    }
}

/// Makes a key, saves it to `out`, and enrols it on the terms of `enrolment`.
///
/// The secret is saved first, so that no enrolled key lacks its file.
pub fn create(
    operator: &Operator,
    author: Author,
    mut enrolment: Enrolment,
    out: &Path,
) -> Result<Enrolled> {
    let signer = operator.key(author.key)?;
    block_on(async {
        let mut session = operator.session(signer).await?;
        // A ledger that cannot be reached, or refuses the signer, leaves no file behind.
        session.lookup(Lookup::default()).await?;
        let key = Identity::generate(session.key().ledger, &enrolment.name);
        enrolment.public_key = key.enrolment(enrolment.role()).public_key;
        key.save(out)?;
        let draft = Draft::governance(Body::Enrolment(enrolment.clone()), author.reason);
        match operator.store_in(&mut session, [draft]).await {
            Ok(index) => Ok(Enrolled::new(enrolment, key.id(), index)),
            // The record may have been stored all the same.
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error.then(format!(
                "if `deedbook key list` does not show the key, delete {} and try again",
                out.display()
            ))),
            Err(error) => {
                let _ = fs::remove_file(out);
                Err(error)
            }
        }
    })
}

/// Enrols the OpenSSH public key in a file, on the terms of `enrolment`.
pub fn enrol_ssh(
    operator: &Operator,
    author: Author,
    mut enrolment: Enrolment,
    public_key_file: &Path,
) -> Result<Enrolled> {
    let public_key = ssh::public_key(public_key_file)?;
    enrolment.public_key = public_key.to_vec().into();
    let index = operator.govern(author, Body::Enrolment(enrolment.clone()))?;
    Ok(Enrolled::new(enrolment, KeyId::of(&public_key), index))
}

/// Replaces a key with a new one of the same name, role and scope, which is saved to `out`.
pub fn rotate(operator: &Operator, author: Author, name: &str, out: &Path) -> Result<Enrolled> {
    let enrolment = successor(latest_named(operator, name)?)?;
    create(operator, author, enrolment, out)
}

/// Refuses all further records from the key with this name or id.
pub fn revoke(operator: &Operator, author: Author, name: &str) -> Result<Revoked> {
    let revocation = Revocation { key: id_of(operator, name)? };
    let index = operator.govern(author, Body::Revocation(revocation))?;
    Ok(Revoked { name: name.to_owned(), index })
}

/// Revokes the key with this name or id, and marks what it signed from `from_index` on.
pub fn compromise(
    operator: &Operator,
    author: Author,
    name: &str,
    from_index: u64,
) -> Result<Revoked> {
    let compromise = Compromise { key: id_of(operator, name)?, from_index };
    let index = operator.govern(author, Body::Compromise(compromise))?;
    Ok(Revoked { name: name.to_owned(), index })
}

fn latest_named(operator: &Operator, name: &str) -> Result<KeyRow> {
    let keys = operator.rows::<KeyRow>(&Query::default())?;
    keys.into_iter().rfind(|key| key.name == name).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("no key is named `{name}`"))
            .then("`deedbook key list` shows the names")
    })
}

fn from_hex(text: &str) -> Result<Bytes> {
    Ok(hex::decode(text).map_err(Error::invalid_from)?.into())
}

/// The id of the key with this name or id. An id needs no read token, which an issuer may not have.
fn id_of(operator: &Operator, name: &str) -> Result<Bytes> {
    match latest_named(operator, name) {
        Ok(key) => from_hex(&key.id),
        Err(error) => from_hex(name).ok().filter(|id| KeyId::from_slice(id).is_some()).ok_or(error),
    }
}

/// The enrolment of a key that takes the place of `old`, still without its public key.
fn successor(old: KeyRow) -> Result<Enrolment> {
    let role = |word: &String| Role::from_word(word).unwrap_or_default().into();
    let is_revoked = old.revoked_at.is_some();
    Ok(Enrolment {
        replaces: if is_revoked { Bytes::new() } else { from_hex(&old.id)? },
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
