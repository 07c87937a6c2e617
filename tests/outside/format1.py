"""Format 1, written from docs/format.md alone, to show that the page is enough."""

import base64
import hashlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

ZERO = bytes(32)


def keyed(domain: str, data: bytes) -> bytes:
    key = f"deedbook v1 {domain}".encode().ljust(32, b"\0")
    return blake3(data, key=key).digest()


def key_id(public_key: bytes) -> bytes:
    return keyed("key", public_key)[:16]


@dataclass
class Envelope:
    key: bytes
    stream: bytes
    first: int
    start_link: bytes
    headers: Sequence[bytes]

    def place(self) -> bytes:
        return self.key + self.stream + struct.pack(">QH", self.first, len(self.headers))

    def last_link(self) -> bytes:
        link = self.start_link
        for header in self.headers:
            link = keyed("link", link + keyed("header", header))
        return link

    def signed_message(self, ledger: bytes) -> bytes:
        return b"deedbook v1 batch\0" + ledger + self.place() + self.last_link()

    def hash(self, signature: bytes) -> bytes:
        return keyed("envelope", self.place() + self.start_link + signature)


def leaf(index: int, time: int, header: bytes, envelope: bytes, previous: bytes) -> bytes:
    """For a record whose key had not expired."""
    return struct.pack(">BQqB", 1, index, time, 1) + keyed("header", header) + envelope + previous


def root(leaves: Sequence[bytes]) -> bytes:
    if len(leaves) == 1:
        return hashlib.sha256(b"\0" + leaves[0]).digest()
    split = 1 << ((len(leaves) - 1).bit_length() - 1)
    return hashlib.sha256(b"\1" + root(leaves[:split]) + root(leaves[split:])).digest()


def open_checkpoint(note: str, verifier_key: str) -> tuple[int, bytes]:
    """Returns its size and root, or raises if the key did not sign it."""
    name, _, encoded = verifier_key.split("+", 2)
    text, signature_line = note.split("\n\n")
    signature = base64.b64decode(signature_line.removeprefix(f"— {name} "))[4:]
    public_key = Ed25519PublicKey.from_public_bytes(base64.b64decode(encoded)[1:])
    public_key.verify(signature, f"{text}\n".encode())
    _, size, root_hash = text.split("\n")
    return int(size), base64.b64decode(root_hash)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields: tuple[int, int | bytes]) -> bytes:
    """Protobuf, for varint and length-delimited fields."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            encoded += varint(number << 3 | 2) + varint(len(value)) + value
    return encoded
