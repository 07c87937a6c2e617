"""What can go wrong, sorted by what the caller should do about it."""

from collections.abc import Sequence
from pathlib import Path


class DeedbookError(Exception):
    """The base of every error of this package."""


class Invalid(DeedbookError, ValueError):
    """An argument or a key file is wrong. Nothing was recorded."""


class SpoolError(DeedbookError):
    """The spool cannot be read or written, so the record is not durable."""


class Unavailable(DeedbookError):
    """The server did not answer. Spooled records are kept, and sent later."""


class Halted(Unavailable):
    """The ledger is halted or damaged, and stores nothing until its operator acts."""


class BadReceipt(DeedbookError):
    """The server's answer does not verify. Spooled records are kept."""


class WentBackwards(BadReceipt):
    """The ledger no longer contains a checkpoint that it gave to this producer."""


class Refused(DeedbookError):
    """The ledger refuses this key or these records for good."""

    def __init__(self, message: str, set_aside: Sequence[Path] = ()) -> None:
        super().__init__(message)
        #: The refused batches, in the spool's `refused` folder.
        self.set_aside = tuple(set_aside)


class NotAllowed(DeedbookError):
    """The ledger's policy, or a person's denial, does not let the command run."""

    def __init__(
        self, message: str, codes: Sequence[str] = (), needs_approval: bool = False
    ) -> None:
        super().__init__(message)
        #: The ledger's reasons, such as `frozen` or `unapproved`.
        self.codes = tuple(codes)
        #: Whether an approval would be enough.
        self.needs_approval = needs_approval


class QueryError(DeedbookError):
    """The server answered a query with an error."""

    def __init__(self, message: str, status: int = 0, code: str = "") -> None:
        super().__init__(message)
        #: The HTTP status.
        self.status = status
        #: Such as `not-found` or `forbidden`. Empty if the answer was not Deedbook's.
        self.code = code
