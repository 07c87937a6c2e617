//! C2SP signed notes, with Ed25519 signatures and Ed25519 witness cosignatures.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};

use crate::Hash;

/// The longest signed note.
pub const NOTE_BYTES_MAX: usize = 1 << 20;
const SIGNATURES_MAX: usize = 100;
const SIGNATURE_PREFIX: &str = "\u{2014} ";

/// Why a note, a key or a proof is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NoteError {
    /// It breaks its text format.
    #[error("{0}")]
    Malformed(&'static str),
    /// It has no line of this key.
    #[error("it carries no signature from the key {0}")]
    Unsigned(String),
    /// A line of this key is wrong.
    #[error("its signature from the key {0} is wrong")]
    BadSignature(String),
}

use NoteError::Malformed;

/// What sort of signature a key makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyUse {
    /// A plain signature over the text.
    Log = 0x01,
    /// A timestamped `cosignature/v1`.
    Witness = 0x04,
}

/// A named public key: a "vkey".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoteKey {
    name: String,
    usage: KeyUse,
    key: VerifyingKey,
    id: [u8; 4],
}

fn check_name(name: &str) -> Result<(), NoteError> {
    if name.is_empty() || name.chars().any(|c| c.is_whitespace() || c.is_control() || c == '+') {
        return Err(Malformed("a key name must be non-empty, with no space and no `+`"));
    }
    Ok(())
}

fn key_id(name: &str, algorithm: u8, public_key: &[u8]) -> [u8; 4] {
    let digest = Sha256::digest([name.as_bytes(), &[b'\n', algorithm], public_key].concat());
    [digest[0], digest[1], digest[2], digest[3]]
}

/// The parts of a vkey of any algorithm. Its id is checked, and its public key is not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct VerifierKey {
    pub name: String,
    pub id: [u8; 4],
    pub algorithm: u8,
    pub public_key: Vec<u8>,
}

impl FromStr for VerifierKey {
    type Err = NoteError;

    fn from_str(text: &str) -> Result<Self, NoteError> {
        let shape = || Malformed("a verifier key looks like NAME+ID+BASE64");
        let (name, rest) = text.split_once('+').ok_or_else(shape)?;
        let (stated_id, key) = rest.split_once('+').ok_or_else(shape)?;
        let key = BASE64.decode(key).map_err(|_| shape())?;
        let (&algorithm, public_key) = key.split_first().ok_or_else(shape)?;
        check_name(name)?;
        let id = key_id(name, algorithm, public_key);
        if hex::encode(id) != stated_id {
            return Err(Malformed("the key's id does not match its name and key"));
        }
        Ok(Self { name: name.to_owned(), id, algorithm, public_key: public_key.to_vec() })
    }
}

impl NoteKey {
    /// Names a public key, and derives its id.
    pub fn new(name: &str, usage: KeyUse, key: VerifyingKey) -> Result<Self, NoteError> {
        check_name(name)?;
        let id = key_id(name, usage as u8, key.as_bytes());
        Ok(Self { name: name.to_owned(), usage, key, id })
    }

    /// The key's name, which for a log key is the log's origin.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What sort of signature it makes.
    pub fn usage(&self) -> KeyUse {
        self.usage
    }

    /// The Ed25519 key.
    pub fn public_key(&self) -> &VerifyingKey {
        &self.key
    }

    /// This key's line on a note. `signature` is all that follows the key id.
    pub fn line(&self, signature: &[u8]) -> SignatureLine {
        SignatureLine { name: self.name.clone(), bytes: [&self.id, signature].concat() }
    }

    /// A witness's line for `text`, stamped in Unix seconds.
    pub fn cosign(&self, secret: &SigningKey, text: &str, seconds: u64) -> SignatureLine {
        let signature = secret.sign(cosigned_message(text, seconds).as_bytes());
        self.line(&[&seconds.to_be_bytes()[..], &signature.to_bytes()].concat())
    }

    fn accepts(&self, text: &str, signature: &[u8]) -> bool {
        let holds = |message: &str, signature: &[u8]| {
            Signature::from_slice(signature).is_ok_and(|signature| {
                self.key.verify_strict(message.as_bytes(), &signature).is_ok()
            })
        };
        match self.usage {
            KeyUse::Log => holds(text, signature),
            KeyUse::Witness => signature.split_first_chunk().is_some_and(|(seconds, rest)| {
                let seconds = u64::from_be_bytes(*seconds);
                seconds <= i64::MAX as u64 && holds(&cosigned_message(text, seconds), rest)
            }),
        }
    }
}

fn cosigned_message(text: &str, seconds: u64) -> String {
    format!("cosignature/v1\ntime {seconds}\n{text}")
}

impl fmt::Display for NoteKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = BASE64.encode([&[self.usage as u8], &self.key.as_bytes()[..]].concat());
        write!(f, "{}+{}+{key}", self.name, hex::encode(self.id))
    }
}

impl FromStr for NoteKey {
    type Err = NoteError;

    fn from_str(text: &str) -> Result<Self, NoteError> {
        let parts: VerifierKey = text.parse()?;
        let usage = match parts.algorithm {
            0x01 => KeyUse::Log,
            0x04 => KeyUse::Witness,
            _ => return Err(Malformed("only Ed25519 keys (types 0x01 and 0x04) are supported")),
        };
        let key = VerifyingKey::try_from(&parts.public_key[..])
            .map_err(|_| Malformed("the public key is not valid"))?;
        Self::new(&parts.name, usage, key)
    }
}

/// One signature on a note, not checked yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignatureLine {
    name: String,
    /// The key id, then the signature.
    bytes: Vec<u8>,
}

impl SignatureLine {
    fn signature_by(&self, key: &NoteKey) -> Option<&[u8]> {
        self.signature_of(&key.name, &key.id)
    }

    /// All that follows the key id, if the line names this key.
    pub(crate) fn signature_of(&self, name: &str, id: &[u8; 4]) -> Option<&[u8]> {
        self.bytes.strip_prefix(id).filter(|_| self.name == name)
    }
}

impl FromStr for SignatureLine {
    type Err = NoteError;

    /// Takes the line without its line feed.
    fn from_str(line: &str) -> Result<Self, NoteError> {
        let shape = || Malformed("a signature line is a dash, a key name and base64");
        let (name, bytes) = line
            .strip_prefix(SIGNATURE_PREFIX)
            .and_then(|rest| rest.split_once(' '))
            .ok_or_else(shape)?;
        check_name(name)?;
        let bytes = BASE64.decode(bytes).ok().filter(|bytes| bytes.len() > 4).ok_or_else(shape)?;
        Ok(Self { name: name.to_owned(), bytes })
    }
}

impl fmt::Display for SignatureLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{SIGNATURE_PREFIX}{} {}", self.name, BASE64.encode(&self.bytes))
    }
}

/// A text and signature lines, none of them checked yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    text: String,
    signatures: Vec<SignatureLine>,
}

impl Note {
    /// Makes a note with one signature. `text` ends in a line feed.
    pub fn new(text: String, signature: SignatureLine) -> Self {
        Self { text, signatures: vec![signature] }
    }

    /// The text that is signed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its signature lines, in order.
    pub fn signatures(&self) -> &[SignatureLine] {
        &self.signatures
    }

    pub(crate) fn keep_signatures_of(&mut self, keys: &[NoteKey]) {
        self.signatures.retain(|line| keys.iter().any(|key| line.signature_by(key).is_some()));
    }

    /// Adds a line, unless the note has it.
    pub fn add(&mut self, signature: SignatureLine) {
        if !self.signatures.contains(&signature) {
            self.signatures.push(signature);
        }
    }

    /// Passes if the key has a line here and every line of that key is right.
    pub fn verify(&self, key: &NoteKey) -> Result<(), NoteError> {
        let mut signatures =
            self.signatures.iter().filter_map(|line| line.signature_by(key)).peekable();
        if signatures.peek().is_none() {
            Err(NoteError::Unsigned(key.to_string()))
        } else if signatures.all(|signature| key.accepts(&self.text, signature)) {
            Ok(())
        } else {
            Err(NoteError::BadSignature(key.to_string()))
        }
    }
}

impl FromStr for Note {
    type Err = NoteError;

    fn from_str(note: &str) -> Result<Self, NoteError> {
        if note.len() > NOTE_BYTES_MAX {
            return Err(Malformed("a signed note is at most 1 MiB"));
        }
        if note.chars().any(|c| c < ' ' && c != '\n') {
            return Err(Malformed("a signed note holds no control characters"));
        }
        let (text, lines) = note
            .rsplit_once("\n\n")
            .ok_or(Malformed("no empty line stands before the signatures"))?;
        let lines =
            lines.strip_suffix('\n').ok_or(Malformed("the last signature line is not ended"))?;
        if lines.split('\n').count() > SIGNATURES_MAX {
            return Err(Malformed("a signed note has at most 100 signatures"));
        }
        let signatures = lines.split('\n').map(str::parse).collect::<Result<_, _>>()?;
        Ok(Self { text: format!("{text}\n"), signatures })
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.text)?;
        self.signatures.iter().try_for_each(|line| line.fmt(f))
    }
}

pub(crate) fn parse_hash(line: &str) -> Result<Hash, NoteError> {
    let bytes = BASE64.decode(line).ok().and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or(Malformed("a hash must be 32 bytes in base64"))
}

/// Decimal digits without a sign or leading zeros.
pub(crate) fn parse_number(text: &str) -> Result<u64, NoteError> {
    let number = text.parse::<u64>().ok().filter(|number| number.to_string() == text);
    number.ok_or(Malformed("a size or index must be decimal, without leading zeros"))
}
