"""Record what AI agents did and why in a Deedbook ledger, and query it."""

from ._action import Action
from ._address import Tls
from ._decorator import recorded
from ._effects import Effects
from ._errors import (
    BadReceipt,
    DeedbookError,
    Halted,
    Invalid,
    NotAllowed,
    QueryError,
    Refused,
    SpoolError,
    Unavailable,
    WentBackwards,
)
from ._key import Key
from ._reader import Answer, Damaged, Reader
from ._recorder import Recorder
from ._run import Run
from ._values import Attachment, Resource, Step

__all__ = [
    "Action",
    "Answer",
    "Attachment",
    "BadReceipt",
    "Damaged",
    "DeedbookError",
    "Effects",
    "Halted",
    "Invalid",
    "Key",
    "NotAllowed",
    "QueryError",
    "Reader",
    "Recorder",
    "Refused",
    "Resource",
    "Run",
    "SpoolError",
    "Step",
    "Tls",
    "Unavailable",
    "WentBackwards",
    "recorded",
]
