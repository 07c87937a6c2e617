"""Calls to the gRPC sink. No answer is believed before it is checked."""

import logging
import os
import threading
from collections.abc import Sequence

from _deedbook_schema import governance_pb2, sink_pb2

from ._channel import Channel
from ._errors import BadReceipt, Refused, WentBackwards
from ._key import Key
from ._spool import Spool
from .format1 import Checkpoint

log = logging.getLogger("deedbook")


class Sink:
    def __init__(
        self, channel: Channel, key: Key, ledger: bytes, spool: Spool, log_key: str | None
    ) -> None:
        # One call at a time, so that the checkpoints held form one proven chain.
        self.lock = threading.RLock()
        self.ledger = ledger
        self.checkpoint = spool.checkpoint()
        self.enrolment: governance_pb2.Enrolment | None = None
        self._channel, self._key, self._spool = channel, key, spool
        self._pinned_key = log_key
        self._log_key: str | None = None

    def lookup(
        self, actions: Sequence[sink_pb2.ActionId] = (), hidden: Sequence[sink_pb2.Hidden] = ()
    ) -> sink_pb2.LookupResponse:
        """Also moves the held checkpoint forward, if the ledger proves that it only grew."""
        with self.lock:
            asked = sink_pb2.Lookup(actions=actions, hidden=hidden, known_checkpoint=self._known())
            answer = _look_up(self._channel, self._key, self.ledger, asked)
            if len(answer.actions) != len(actions):
                raise BadReceipt("the server did not answer for each action asked about")
            log_key = self._pinned_key or answer.log_key
            self._advance(_verified(answer.checkpoint, log_key), answer.consistency)
            self.enrolment, self._log_key = answer.enrolment, log_key
            return answer

    def authorize(self, asked: sink_pb2.Intent) -> sink_pb2.Authorization:
        """An answer that lets the command run has spent its approvals."""
        asked.ledger = self.ledger
        asked.nonce = os.urandom(16)
        asked.header.version = 1
        intent = asked.SerializeToString()
        signature = self._key.sign(b"deedbook v1 authorize\0" + intent)
        request = sink_pb2.AuthorizeRequest(key=self._key.id, intent=intent, signature=signature)
        answer = sink_pb2.Authorization()
        with self.lock:
            self._channel.call("Authorize", request, answer)
        return answer

    def append(self, batch: sink_pb2.Batch) -> Checkpoint:
        """Returns the receipt's checkpoint, for `confirm`."""
        with self.lock:
            held, receipt = self.checkpoint, sink_pb2.Receipt()
            request = sink_pb2.AppendRequest(batch=batch, known_checkpoint=self._known())
            self._channel.call("Append", request, receipt)
            try:
                checkpoint = _verified(receipt.checkpoint, self._log_key or "")
            except BadReceipt:
                # The log key is not known yet, or has a successor.
                self._refresh()
                checkpoint = _verified(receipt.checkpoint, self._log_key or "")
            indexes = set(receipt.indexes)
            if len(indexes) != len(batch.records) or max(indexes, default=0) >= checkpoint.size:
                raise BadReceipt("the receipt's checkpoint does not cover each record sent")
            if held and held.origin == checkpoint.origin:
                self._refuse_shrinking(held, checkpoint)
            if receipt.late:
                log.warning("the key has expired, so its records are stored as late")
            return checkpoint

    def confirm(self, receipt: Checkpoint) -> None:
        """Checks that the ledger has reached a receipt's size by growing alone."""
        with self.lock:
            try:
                self.lookup()
            except Refused:
                # A key that has just lapsed gets no proof, but its receipt is signed.
                return
            if self.checkpoint and self.checkpoint.origin == receipt.origin:
                self._refuse_shrinking(receipt, self.checkpoint)

    def disconnect(self) -> None:
        with self.lock:
            self._channel.disconnect()

    def _refresh(self) -> None:
        try:
            self.lookup()
        except Refused as refusal:
            raise BadReceipt(f"cannot get the key that signs receipts: {refusal}") from None

    def _known(self) -> str:
        return self.checkpoint.note if self.checkpoint else ""

    def _advance(self, latest: Checkpoint, proof: Sequence[bytes]) -> None:
        held = self.checkpoint
        if held and held.origin != latest.origin:
            log.warning(
                "the ledger has a new origin, so it may have lost records;"
                " the last checkpoint of the old one is kept in %s",
                self._spool.folder,
            )
        elif held and not latest.extends(held, proof):
            raise self._went_backwards(held, latest)
        if latest != held:
            self._spool.keep(latest)
            self.checkpoint = latest

    def _refuse_shrinking(self, older: Checkpoint, newer: Checkpoint) -> None:
        if newer.size <= older.size and not newer.extends(older, []):
            raise self._went_backwards(older, newer)

    def _went_backwards(self, older: Checkpoint, newer: Checkpoint) -> WentBackwards:
        return WentBackwards(
            f"the ledger went backwards: its {newer.size} records do not start with the"
            f" {older.size} that it signed before; keep {self._spool.folder} as evidence"
        )


def ledger_of(channel: Channel, key: Key) -> bytes:
    """The id of the ledger that the server holds."""
    try:
        return _look_up(channel, key, None, sink_pb2.Lookup()).ledger
    finally:
        channel.disconnect()


def _look_up(
    channel: Channel, key: Key, ledger: bytes | None, asked: sink_pb2.Lookup
) -> sink_pb2.LookupResponse:
    lookup = asked.SerializeToString()
    signature = key.sign(b"deedbook v1 lookup\0" + lookup)
    request = sink_pb2.LookupRequest(key=key.id, lookup=lookup, signature=signature)
    answer = sink_pb2.LookupResponse()
    url = channel.call("Lookup", request, answer)
    if len(answer.ledger) != 32 or ledger not in (None, answer.ledger):
        raise BadReceipt(f"{url} serves another ledger than this key's")
    return answer


def _verified(note: str, log_key: str) -> Checkpoint:
    try:
        return Checkpoint.verify(note, log_key)
    except ValueError as error:
        raise BadReceipt(f"the server's checkpoint does not verify: {error}") from None
