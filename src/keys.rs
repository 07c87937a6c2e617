//! Key files: a secret, with the ledger and the name that it was made for.

use std::{
    fmt,
    fs::{File, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use deedbook_proto::{
    KeyId, LedgerId, Limits, SigningKey, StreamId,
    stream::Stream,
    v1::{Enrolment, Role},
};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, input, store::sync_folder};

pub(crate) const KEY_FILE_BYTES_MAX: u64 = 16 << 10;

/// A signing key for one ledger.
#[derive(Clone)]
#[non_exhaustive]
pub struct Identity {
    pub ledger: LedgerId,
    pub name: String,
    pub secret: SigningKey,
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity")
            .field("ledger", &self.ledger)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

#[derive(Serialize, Deserialize)]
struct KeyFile {
    ledger: String,
    name: String,
    seed: String,
}

pub(crate) fn new_secret() -> SigningKey {
    SigningKey::from_bytes(&rand::random())
}

pub(crate) fn secret_from_hex(seed: &str) -> Option<SigningKey> {
    Some(SigningKey::from_bytes(&hex::decode(seed).ok()?.try_into().ok()?))
}

impl Identity {
    pub fn generate(ledger: LedgerId, name: &str) -> Self {
        Self { ledger, name: name.to_owned(), secret: new_secret() }
    }

    pub fn id(&self) -> KeyId {
        KeyId::of(self.secret.verifying_key().as_bytes())
    }

    pub(crate) fn new_stream(&self, limits: Limits) -> Stream {
        Stream::new(self.ledger, self.secret.clone(), StreamId(rand::random()), limits)
    }

    /// For all agents, with no expiry, and with its name as its principal.
    pub fn enrolment(&self, role: Role) -> Enrolment {
        Enrolment {
            public_key: self.secret.verifying_key().as_bytes().to_vec().into(),
            name: self.name.clone(),
            role: role.into(),
            principal: self.name.clone(),
            ..Enrolment::default()
        }
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        // The parser's own message could quote the secret.
        let parse = || {
            let file: KeyFile = serde_json::from_str(text).ok()?;
            Some(Self {
                ledger: LedgerId::from_slice(&hex::decode(file.ledger).ok()?)?,
                secret: secret_from_hex(&file.seed)?,
                name: file.name,
            })
        };
        parse().ok_or_else(|| {
            Error::invalid("this is not a Deedbook key file")
                .then("make one with `deedbook key new NAME --role ROLE --out FILE`")
        })
    }

    pub(crate) fn to_text(&self) -> String {
        let (ledger, name) = (self.ledger.to_string(), self.name.clone());
        let file = KeyFile { ledger, name, seed: hex::encode(self.secret.to_bytes()) };
        format!("{}\n", serde_json::json!(file))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let text = input::read_text(path, KEY_FILE_BYTES_MAX)?;
        Self::parse(&text).map_err(|error| error.at(path.display()))
    }

    /// Writes a new file that only its owner can read. An existing file is never replaced.
    pub fn save(&self, path: &Path) -> Result<()> {
        write_secret(path, &self.to_text())
    }
}

pub(crate) fn write_secret(path: &Path, text: &str) -> Result<()> {
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let mut file: File = file.map_err(|error| input::unusable(path, &error))?;
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    written.map_err(|error| Error::from(error).at(path.display()))?;
    Ok(sync_folder(path.parent().unwrap_or(Path::new("")))?)
}
