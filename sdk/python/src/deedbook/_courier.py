"""Takes batches from the spool to the sink, in order, and again after an outage."""

import contextlib
import itertools
import random
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from _deedbook_schema import sink_pb2
from google.protobuf.message import DecodeError

from ._errors import BadReceipt, DeedbookError, Refused, Unavailable
from ._sink import Sink, log
from ._spool import Spool
from .format1 import Checkpoint

_BATCHES_PER_PROOF = 64
_STALL_SECONDS = 0.25
_PAUSE_SECONDS_MIN = 0.1
_PAUSE_SECONDS_MAX = 10.0


class Courier:
    def __init__(self, sink: Sink, spool: Spool) -> None:
        self._sink, self._spool = sink, spool
        # Guards the queue and the thread. Only a holder of the sink's lock takes from the queue.
        self._changed = threading.Condition()
        self._queue: dict[str, None] = {}
        self._thread: threading.Thread | None = None
        self._stopped = False
        self._unreported: deque[tuple[Path, str]] = deque()
        self._failure: DeedbookError | None = None
        self._failed_slowly = False
        self._pause = _PAUSE_SECONDS_MIN
        self._retry_at = 0.0

    def enqueue(self, *names: str) -> None:
        with self._changed:
            self._queue.update(dict.fromkeys(names))
            if self._queue and not self._thread and not self._stopped:
                thread = threading.Thread(target=self._work, name="deedbook", daemon=True)
                # No thread can start while Python exits; closing sends the queue then.
                with contextlib.suppress(RuntimeError):
                    thread.start()
                    self._thread = thread
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()
        if self._thread:
            self._thread.join()

    def deliver(self, *, insist: bool) -> None:
        """Returns once every batch queued so far has a checked receipt, or is set aside."""
        with self._changed:
            last = next(reversed(self._queue), None)
        while last in self._queue:
            with self._attempt(insist):
                if last in self._queue:
                    self._send_some()

    def lookup(
        self,
        actions: Sequence[sink_pb2.ActionId] = (),
        hidden: Sequence[sink_pb2.Hidden] = (),
        *,
        insist: bool,
    ) -> sink_pb2.LookupResponse:
        with self._attempt(insist):
            return self._sink.lookup(actions, hidden)

    def authorize(self, intent: sink_pb2.Intent, *, insist: bool) -> sink_pb2.Authorization:
        with self._attempt(insist):
            return self._sink.authorize(intent)

    def report_refusals(self, only: str | None = None) -> None:
        """Raises for the batches set aside since the last report, or for `only` that one."""
        if only:
            refusal = self._spool.refusal(only)
            refusals = [refusal] if refusal else []
        with self._changed:
            if not only:
                refusals = list(self._unreported)
            self._unreported = deque(r for r in self._unreported if only and r not in refusals)
        if refusals:
            paths = [path for path, _ in refusals]
            count = "a batch was" if len(paths) == 1 else f"{len(paths)} batches were"
            raise Refused(f"{count} set aside in {paths[0].parent}: {refusals[0][1]}", paths)

    @contextlib.contextmanager
    def _attempt(self, insist: bool) -> Iterator[None]:
        self._fail_if_stalled(insist)
        with self._sink.lock:
            self._fail_if_stalled(insist)
            started = time.monotonic()
            try:
                yield
            except Refused:
                raise
            except DeedbookError as error:
                if type(error) is not type(self._failure):
                    log.warning("%s; records wait in %s", error, self._spool.folder)
                self._failure = error
                self._failed_slowly = time.monotonic() - started > _STALL_SECONDS
                self._retry_at = time.monotonic() + self._pause * random.uniform(0.5, 1)
                self._pause = min(self._pause * 2, _PAUSE_SECONDS_MAX)
                raise
            self._failure, self._pause, self._retry_at = None, _PAUSE_SECONDS_MIN, 0.0

    def _fail_if_stalled(self, insist: bool) -> None:
        """While a server does not answer, only the background thread waits on it."""
        failure = self._failure
        if isinstance(failure, Unavailable) and self._failed_slowly and self._queue and not insist:
            raise type(failure)(str(failure))

    def _work(self) -> None:
        while True:
            with self._changed:
                while not self._stopped:
                    pause = self._retry_at - time.monotonic()
                    if self._queue and pause <= 0:
                        break
                    self._changed.wait(pause if self._queue else None)
                if self._stopped:
                    return
            with contextlib.suppress(DeedbookError), self._attempt(insist=True):
                self._send_some()

    def _send_some(self) -> None:
        with self._changed:
            names = list(itertools.islice(self._queue, _BATCHES_PER_PROOF))
        if names and self._sink.enrolment is None:
            # A server of another ledger would refuse the whole spool; a lapsed key's is refused.
            with contextlib.suppress(Refused):
                self._sink.lookup()
        receipts: dict[str, Checkpoint | None] = {}
        try:
            for name in names:
                receipts[name] = self._send(name)
        except (Unavailable, BadReceipt):
            # On a link that keeps failing, what did get through must not be sent for ever.
            with contextlib.suppress(Unavailable):
                self._settle(receipts)
            raise
        self._settle(receipts)

    def _settle(self, receipts: dict[str, Checkpoint | None]) -> None:
        signed = [receipt for receipt in receipts.values() if receipt]
        if signed:
            self._sink.confirm(max(signed, key=lambda receipt: receipt.size))
        for name in receipts:
            self._spool.remove(name)
            with self._changed:
                del self._queue[name]

    def _send(self, name: str) -> Checkpoint | None:
        encoded = self._spool.read(name)
        if encoded is None:
            # Another process that shares the spool got there first.
            refusal = self._spool.refusal(name)
        else:
            try:
                return self._sink.append(sink_pb2.Batch.FromString(encoded))
            except (Refused, DecodeError) as error:
                reason = str(error) if isinstance(error, Refused) else "the file is damaged"
                refusal = self._spool.set_aside(name, reason), reason
        if refusal:
            log.error("set aside %s: %s", *refusal)
            with self._changed:
                if refusal not in self._unreported:
                    self._unreported.append(refusal)
        return None
