"""One key's way into a ledger: check, redact, sign, spool, send. Safe across threads and forks."""

import atexit
import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Iterator, Sequence

from _deedbook_schema import record_pb2 as pb
from _deedbook_schema import sink_pb2

from . import _content
from ._binding import Question
from ._courier import Courier
from ._errors import DeedbookError, Halted, Invalid, Refused, Unavailable
from ._key import Key
from ._redact import Redactor
from ._rules import KNOWN_ROLES, identifier, objection
from ._sink import Sink, log
from ._spool import Spool
from ._stream import Batch, Stream
from ._values import Extras, micros, text, texts

_HEADER_BYTES_MAX = 16 << 10
_LOOKUP_ITEMS_MAX = 4096
# Room for the version, key, stream and number, and for each commitment.
_PLACE_BYTES, _COMMITMENT_BYTES = 64, 34


class Deferral:
    """A `batch` block. A task that inherits it and outlives it must not go on deferring."""

    def __init__(self, producer: "Producer") -> None:
        self.producer: Producer | None = producer
        self.process = os.getpid()


_deferrals = contextvars.ContextVar[tuple[Deferral, ...]]("deedbook deferrals", default=())


class Producer:
    def __init__(self, key: Key, spool: Spool, sink: Sink, redactor: Redactor) -> None:
        self.spool, self.sink, self.redactor = spool, sink, redactor
        self._key = key
        self._closed = False
        self._start()
        with _registry_lock:
            _open.add(self)
        try:
            with contextlib.suppress(Unavailable):
                self._courier.lookup(insist=True)
            self._courier.enqueue(*spool.names())
        except BaseException:
            self._release()
            raise

    def _start(self) -> None:
        self._courier = Courier(self.sink, self.spool)
        self._stream = Stream(self._key, self.sink.ledger, self.spool, self._courier.enqueue)

    def id(self, name: str, value: str, *, required: bool = True) -> str:
        """A header's string, checked and redacted."""
        return self.redactor.id(identifier(name, value, required=required))

    def add(self, header: pb.Header, details: pb.Details, extras: Extras) -> tuple[bytes, Batch]:
        """Queues a record in memory. Returns its header's hash and its batch."""
        if unknown := extras.keys() - Extras.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.check_open()
        key = self.sink.enrolment
        # What a later release's role may write is for the ledger to say.
        if key and key.role in KNOWN_ROLES and (why := objection(key, header)):
            raise Refused(why)
        header.time = micros("time", extras.get("time")) or time.time_ns() // 1000
        header.seen = self.sink.checkpoint.size if self.sink.checkpoint else 0
        details.note = text(extras.get("note", ""))
        details.labels.update(texts(extras.get("labels", {})))
        parts = _content.parts(details, extras.get("attachments", ()), self.redactor)
        header_bytes = header.ByteSize() + _PLACE_BYTES + _COMMITMENT_BYTES * len(parts)
        if header_bytes > _HEADER_BYTES_MAX:
            raise Invalid("the record cites too many others for a header of 16 KiB")
        weight = header_bytes + sum(map(len, parts)) + len(details.cwd) * len(details.resources)
        return self._stream.add(header, parts, weight)

    def record(self, header: pb.Header, details: pb.Details, extras: Extras) -> bytes:
        """Adds a record, and syncs it unless a `batch` block will."""
        cited, batch = self.add(header, details, extras)
        process = os.getpid()
        if not any(d.producer is self and d.process == process for d in _deferrals.get()):
            self._stream.sync(batch)
        return cited

    @contextlib.contextmanager
    def deferring(self) -> Iterator[None]:
        deferral = Deferral(self)
        token = _deferrals.set((*_deferrals.get(), deferral))
        try:
            yield
        finally:
            deferral.producer = None
            _deferrals.reset(token)
            self._stream.sync()

    def commit(self, batch: Batch, *, require_receipt: bool) -> None:
        """Returns once the ledger has the batch, or during an outage once the spool has it."""
        self._stream.sync(batch)
        try:
            self._courier.deliver(insist=require_receipt)
        except Unavailable:
            if require_receipt:
                raise
        self._courier.report_refusals(only=batch.name)

    def citations(self, action: sink_pb2.ActionId, *, insist: bool) -> sink_pb2.Citations:
        """As the ledger has them, with all that this producer has recorded."""
        self.check_open()
        self._stream.sync()
        self._courier.deliver(insist=insist)
        return self._courier.lookup([action], insist=insist).actions[0]

    def tags(
        self, action: sink_pb2.ActionId, values: Sequence[Question], *, insist: bool
    ) -> list[str]:
        """The text to state for each of the values, or an empty one for a file's own digest."""
        tags: list[str] = []
        for start in range(0, len(values), _LOOKUP_ITEMS_MAX):
            some = values[start : start + _LOOKUP_ITEMS_MAX]
            hidden = [sink_pb2.Hidden(action=action, **it._asdict()) for it in some]
            tags += self._courier.lookup(hidden=hidden, insist=insist).tags
        return tags

    def authorize(self, intent: sink_pb2.Intent, *, insist: bool) -> sink_pb2.Authorization:
        """Asks about a command as it would be stored, once the ledger has all that came before."""
        self.check_open()
        self._stream.sync()
        self._courier.deliver(insist=insist)
        intent.details.ParseFromString(_content.parts(intent.details, (), self.redactor)[0])
        for each in intent.inputs:
            each.name = self.redactor.key(each.name)
        intent.header.time = time.time_ns() // 1000
        return self._courier.authorize(intent, insist=insist)

    def check_open(self) -> None:
        if self._closed:
            raise Invalid("the recorder is closed")

    def flush(self) -> None:
        self._stream.sync()
        self._courier.enqueue(*self.spool.names())
        self._courier.deliver(insist=True)
        self._courier.report_refusals()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            self._courier.stop()
            self.flush()
        except Halted:
            raise
        except Unavailable:
            log.warning("%d batches wait in %s", len(self.spool.names()), self.spool.folder)
            self._courier.report_refusals()
        finally:
            self._release()

    def _release(self) -> None:
        self.sink.disconnect()
        with _registry_lock:
            _open.discard(self)

    def leave_parent(self) -> None:
        """In a forked child. The parent keeps its stream, and what it had yet to sync or send."""
        self.sink.lock = threading.RLock()
        self._start()


_open: set[Producer] = set()
_registry_lock = threading.Lock()


def delaying_forks() -> contextlib.AbstractContextManager[object]:
    """For a gRPC call that no producer makes."""
    return _registry_lock


def _before_fork() -> None:
    # gRPC survives a fork only with no call in flight, and a connection cannot be shared.
    _registry_lock.acquire()
    for producer in _open:
        producer.sink.lock.acquire()
        producer.sink.disconnect()


def _after_fork_in_parent() -> None:
    for producer in _open:
        producer.sink.lock.release()
    _registry_lock.release()


def _after_fork_in_child() -> None:
    for producer in _open:
        producer.leave_parent()
    _registry_lock.release()


@atexit.register
def _close_all() -> None:
    for producer in list(_open):
        try:
            producer.close()
        except DeedbookError as error:
            log.error("%s", error)


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
