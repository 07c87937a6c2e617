"""The hashes, signatures and checkpoints of format 1, as docs/format.md defines them."""

import hashlib
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from blake3 import blake3

from ._note import LogKey, Note, from_base64, verifies

__all__ = ["ZERO", "Checkpoint", "Envelope", "key_id", "keyed", "leaf", "root", "verifies"]

ZERO = bytes(32)


def keyed(domain: str, data: bytes) -> bytes:
    """`H(domain, data)`."""
    key = f"deedbook v1 {domain}".encode().ljust(32, b"\0")
    return blake3(data, key=key).digest()


def key_id(public_key: bytes) -> bytes:
    return keyed("key", public_key)[:16]


@dataclass(frozen=True)
class Envelope:
    """What a batch's signature covers."""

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


def leaf(
    index: int, time: int, header: bytes, envelope: bytes, previous: bytes, *, late: bool = False
) -> bytes:
    """`envelope` is the batch's hash, and `previous` the chain hash of the leaf before."""
    start = struct.pack(">BQqB", 1, index, time, 2 if late else 1)
    return start + keyed("header", header) + envelope + previous


def root(leaves: Sequence[bytes]) -> bytes:
    if not leaves:
        return hashlib.sha256().digest()
    if len(leaves) == 1:
        return hashlib.sha256(b"\0" + leaves[0]).digest()
    split = 1 << ((len(leaves) - 1).bit_length() - 1)
    return _node(root(leaves[:split]), root(leaves[split:]))


def _node(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\1" + left + right).digest()


@dataclass(frozen=True)
class Checkpoint:
    origin: str
    size: int
    root: bytes
    note: str

    @classmethod
    def parse(cls, note: str) -> "Checkpoint":
        """Reads a signed note and checks no signature. Raises `ValueError`."""
        lines = Note(note).lines
        if len(lines) < 3 or "" in lines:
            raise ValueError("a checkpoint starts with an origin, a size and a root")
        origin, size, root_hash = lines[0], lines[1], from_base64(lines[2])
        if not re.fullmatch("0|[1-9][0-9]{0,18}", size) or len(root_hash) != 32:
            raise ValueError("the checkpoint's size or root is malformed")
        return cls(origin, int(size), root_hash, note)

    @classmethod
    def verify(cls, note: str, log_key: str) -> "Checkpoint":
        """Reads a note that `log_key` signed. Raises `ValueError` for any other."""
        checkpoint, key = cls.parse(note), LogKey.parse(log_key)
        if checkpoint.origin != key.name or not Note(note).is_signed_by(key):
            raise ValueError(f"the checkpoint is not signed by {key.name}+{key.id.hex()}")
        return checkpoint

    def extends(self, older: "Checkpoint", proof: Sequence[bytes]) -> bool:
        """Whether an RFC 6962 consistency proof shows that this tree starts with `older`."""
        if not 0 < older.size < self.size:
            return not proof and (older.size, older.root) == (self.size, self.root)
        path = list(proof)
        if older.size.bit_count() == 1:
            path.insert(0, older.root)
        if not path:
            return False
        old_place, new_place = older.size - 1, self.size - 1
        while old_place & 1:
            old_place, new_place = old_place >> 1, new_place >> 1
        old_root = new_root = path[0]
        for sibling in path[1:]:
            if new_place == 0:
                return False
            if old_place & 1 or old_place == new_place:
                old_root, new_root = _node(sibling, old_root), _node(sibling, new_root)
                while old_place and not old_place & 1:
                    old_place, new_place = old_place >> 1, new_place >> 1
            else:
                new_root = _node(new_root, sibling)
            old_place, new_place = old_place >> 1, new_place >> 1
        return (old_root, new_root, new_place) == (older.root, self.root, 0)
