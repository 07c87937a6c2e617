"""C2SP signed notes and their Ed25519 keys, read as strictly as the ledger reads them."""

import base64
import hashlib
import re
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

_NOTE_BYTES_MAX = 1 << 20
_SIGNATURES_MAX = 100
_NAME = r"[^\s+\x00-\x1f\x7f-\x9f]+"
_FIELD = 2**255 - 19
_CURVE_D = -121665 * pow(121666, -1, _FIELD)


def verifies(public_key: bytes, signature: bytes, message: bytes) -> bool:
    """The strict Ed25519 check: OpenSSL alone accepts points of small order."""
    if _has_small_order(public_key) or _has_small_order(signature[:32]):
        return False
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


def is_sound(public_key: bytes) -> bool:
    """Whether it is a point of the curve, and not one of small order."""
    y = int.from_bytes(public_key, "little") % 2**255
    is_on_curve = pow((y**2 - 1) * (_CURVE_D * y**2 + 1), _FIELD // 2, _FIELD) == 1
    return len(public_key) == 32 and is_on_curve and not _has_small_order(public_key)


def _has_small_order(point: bytes) -> bool:
    y = int.from_bytes(point, "little") % 2**255
    # The factors' roots are the points of order 4, of order 1 or 2, and of order 8.
    return y * (y**2 - 1) * (_CURVE_D * y**4 + 2 * y**2 - 1) % _FIELD == 0


def from_base64(text: str) -> bytes:
    """Takes only the one way to write each value."""
    data = base64.b64decode(text, validate=True)
    if base64.b64encode(data).decode() != text:
        raise ValueError("base64 is not in its canonical form")
    return data


@dataclass(frozen=True)
class LogKey:
    name: str
    public_key: bytes

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME, self.name) or not is_sound(self.public_key):
            raise ValueError("a log key needs a name with no space or `+`, and a sound Ed25519 key")

    @classmethod
    def parse(cls, text: str) -> "LogKey":
        if text.count("+") < 2:
            raise ValueError("a log key looks like NAME+ID+BASE64")
        name, _, encoded = text.split("+", 2)
        key = cls(name, from_base64(encoded)[1:])
        if str(key) != text:
            raise ValueError("a log key's id or type does not match its name and key")
        return key

    @property
    def id(self) -> bytes:
        return hashlib.sha256(f"{self.name}\n\1".encode() + self.public_key).digest()[:4]

    def __str__(self) -> str:
        encoded = base64.b64encode(b"\1" + self.public_key).decode()
        return f"{self.name}+{self.id.hex()}+{encoded}"


class Note:
    """Raises `ValueError` for a malformed one."""

    def __init__(self, note: str) -> None:
        text, _, lines = note.rpartition("\n\n")
        self.lines = text.split("\n")
        self._text = f"{text}\n".encode()
        if len(note.encode()) > _NOTE_BYTES_MAX or re.search("[\x00-\x09\x0b-\x1f]", note):
            raise ValueError("a signed note is at most 1 MiB, and has no control character")
        if not text or not re.fullmatch(f"(?:— {_NAME} \\S{{8,}}\n){{1,{_SIGNATURES_MAX}}}", lines):
            raise ValueError("a signed note ends in an empty line and its signature lines")
        words = (line.split(" ") for line in lines.split("\n")[:-1])
        self._signatures = [(name, from_base64(encoded)) for _, name, encoded in words]
        if any(len(signed) <= 4 for _, signed in self._signatures):
            raise ValueError("a signature line holds no signature")

    def verdicts(self, key: LogKey) -> set[bool]:
        """Whether each line that claims to be this key's is right."""
        return {
            verifies(key.public_key, signed[4:], self._text)
            for name, signed in self._signatures
            if (name, signed[:4]) == (key.name, key.id)
        }

    def is_signed_by(self, key: LogKey) -> bool:
        return self.verdicts(key) == {True}
