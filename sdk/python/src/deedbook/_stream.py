"""Numbers records, signs them in batches and syncs those to the spool."""

import os
import threading
from collections import deque
from collections.abc import Callable

from _deedbook_schema import record_pb2, sink_pb2

from . import format1
from ._key import Key
from ._spool import Spool

_BATCH_RECORDS_MAX = 1024
# A quarter of the limit, so that a batch crosses a slow link within the timeout.
_BATCH_BYTES_WANTED = 4 << 20
_NOT_RUN = {
    (record_pb2.KIND_RESULT, record_pb2.OUTCOME_DENIED),
    (record_pb2.KIND_VALIDATION, record_pb2.OUTCOME_SKIPPED),
}


class Batch:
    """Records on their way to one file of the spool."""

    def __init__(self) -> None:
        self.records: list[sink_pb2.Record] = []
        self.weight = 0
        #: Set once it is durable.
        self.name: str | None = None


class Stream:
    def __init__(
        self, key: Key, ledger: bytes, spool: Spool, spooled: Callable[[str], None]
    ) -> None:
        self._key, self._ledger, self._spool, self._spooled = key, ledger, spool, spooled
        self._adding = threading.Lock()
        # Records that arrive while one thread syncs share the next signature and sync.
        self._syncing = threading.Lock()
        self._open = Batch()
        self._signed: deque[tuple[Batch, bytes]] = deque()
        self._id, self._first, self._link = _new_stream()

    def add(
        self, header: record_pb2.Header, parts: list[bytes], weight: int
    ) -> tuple[bytes, Batch]:
        """Returns the header's hash, and the batch to `sync`."""
        # A command that waits here did not run, and must not reach the ledger without that word.
        is_denial = (header.kind, header.outcome) in _NOT_RUN
        if len(self._signed) > 1 and not is_denial:
            # Raises while the spool cannot be written, which bounds what waits in memory.
            self._write_signed()
        salted = [os.urandom(16) + part for part in parts]
        header.commitments.extend(format1.keyed("content", part) for part in salted)
        header.version, header.key = 1, self._key.id
        with self._adding:
            count = len(self._open.records)
            if count == _BATCH_RECORDS_MAX or self._open.weight + weight > _BATCH_BYTES_WANTED:
                self._sign()
            batch = self._open
            header.stream, header.number = self._id, self._first + len(batch.records)
            encoded = header.SerializeToString()
            batch.records.append(sink_pb2.Record(header=encoded, parts=salted))
            batch.weight += weight
            if header.flags & record_pb2.FLAG_LAST:
                self._sign()
                self._id, self._first, self._link = _new_stream()
        return format1.keyed("header", encoded), batch

    def sync(self, batch: Batch | None = None) -> None:
        """Returns once `batch` is durable, or else every record added so far."""
        with self._syncing:
            if batch and batch.name:
                return
            with self._adding:
                self._sign()
        self._write_signed()

    def _write_signed(self) -> None:
        with self._syncing:
            while self._signed:
                batch, encoded = self._signed[0]
                name = self._spool.add(encoded)
                self._spooled(name)
                batch.name = name
                self._signed.popleft()

    def _sign(self) -> None:
        batch = self._open
        if not batch.records:
            return
        headers = [record.header for record in batch.records]
        envelope = format1.Envelope(self._key.id, self._id, self._first, self._link, headers)
        signed = sink_pb2.Batch(
            key=envelope.key,
            stream=envelope.stream,
            first=envelope.first,
            start_link=envelope.start_link,
            signature=self._key.sign(envelope.signed_message(self._ledger)),
            records=batch.records,
        )
        self._signed.append((batch, signed.SerializeToString()))
        self._first, self._link = self._first + len(headers), envelope.last_link()
        self._open = Batch()


def _new_stream() -> tuple[bytes, int, bytes]:
    return os.urandom(16), 0, format1.ZERO
