//! Fixed-size binary ids.

use std::fmt;

macro_rules! binary_id {
    ($(#[$doc:meta])* $name:ident, $len:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub [u8; $len]);

        impl $name {
            /// Takes the id from its bytes, unless their length is wrong.
            pub fn from_slice(bytes: &[u8]) -> Option<Self> {
                bytes.try_into().ok().map(Self)
            }

            /// The id as a protobuf field.
            pub fn to_bytes(self) -> bytes::Bytes {
                bytes::Bytes::copy_from_slice(&self.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&hex::encode(self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

binary_id!(
    /// Names a ledger for ever, whichever keys it uses. Every batch signature covers it.
    LedgerId, 32
);
binary_id!(
    /// Selects an enrolled key.
    KeyId, 16
);
binary_id!(
    /// With a key, names one producer's sequence of records.
    StreamId, 16
);

impl KeyId {
    /// Derives the id of an Ed25519 public key.
    pub fn of(public_key: &[u8; 32]) -> Self {
        let mut id = [0; 16];
        id.copy_from_slice(&crate::hash::key(public_key)[..16]);
        Self(id)
    }
}
