"""A second verifier of bundles, by docs/format.md. It shares no code with the ledger's own.

    python -m deedbook.bundle BUNDLE TRUST [CHECKPOINT]

It counts no witnesses, and does not check that a freeze's globs are well formed.
"""

import bisect
import hashlib
import json
import struct
import sys
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any

from _deedbook_schema import record_pb2 as pb
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from . import format1
from ._errors import DeedbookError
from ._governance import Governance, Record
from ._note import LogKey, Note
from ._rules import check_header, is_governance, is_masked_copy

__all__ = ["BundleError", "Verdict", "verify"]

_VERSIONS = {b"deedbook bundle 1\n": 1, b"deedbook bundle 2\n": 2}
_FIRST_LINE_BYTES = 18
_HEAD = struct.Struct(">qB16s16sQH32s64s")
_LEAF_START = struct.Struct(">BQqB")
_BATCH_RECORDS_MAX = 1024
# These stand where an entry has its header's length.
_STORED_EARLIER, _HIDDEN, _RESTATED = 0, 2**32 - 1, 2**32 - 2
# This stands where a batch has its standing.
_GAP = b"\0"
# Takes the index of a record that an excerpt does not show. No erasure or filter is about it.
_UNSHOWN = Record(pb.Header(kind=pb.KIND_RECOVERY), 0, [])
_IDS = ("agent", "run", "class", "environment")
# An hour. Honest clocks are set back by less.
_CLOCK_STEP_MAX = 3600 * 10**6
_FILTER_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys([*_IDS, "resource"], (str, NoneType)),
    **dict.fromkeys(["since", "until"], (int, NoneType)),
    "opaque": (bool,),
}
_MANIFEST_TYPES = {
    **dict.fromkeys(["format", "sha256", "checkpoint"], str),
    **dict.fromkeys(["rows", "bytes", "time"], int),
    **dict.fromkeys(["agents", "witnessed", "notes"], list),
    "filter": dict,
}


class BundleError(DeedbookError):
    """The bundle does not hold what it claims, or no trusted key signed it."""


@dataclass(frozen=True)
class Verdict:
    """`complete` is false for an excerpt, and for a filter on content, which cannot be rerun."""

    records: int
    rows: int
    filter: dict[str, Any]
    complete: bool
    anchored: bool


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise BundleError(otherwise)


def _check_wire_types(message: Message) -> None:
    """This runtime takes a known field of the wrong type for an unknown one. Others refuse it."""
    known, unknown = message.DESCRIPTOR.fields_by_number, UnknownFieldSet(message)
    if any(unknown[at].field_number in known for at in range(len(unknown))):
        raise ValueError("a field has the wrong wire type")
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for each in [value] if isinstance(value, Message) else value:
                _check_wire_types(each)


class _Replay:
    def __init__(self, body: memoryview, *, is_excerpt: bool) -> None:
        self.rest = body
        self.is_excerpt = is_excerpt
        self.governance: Governance | None = None
        self.records: list[Record] = []
        self.leaf_hashes: list[bytes] = []
        #: The hash by which the next leaf names the last.
        self.chain = format1.ZERO
        self.hashes: set[bytes] = set()

    def take(self, length: int) -> bytes:
        _require(length <= len(self.rest), "a batch runs past the end of the bundle")
        taken, self.rest = self.rest[:length], self.rest[length:]
        return bytes(taken)

    def piece(self) -> bytes:
        return self.take(int.from_bytes(self.take(4), "big"))

    def step(self) -> None:
        """Reads and checks the next batch or gap."""
        if self.rest[8:9] == _GAP:
            self.gap()
        else:
            self.batch()

    def require_excerpt(self) -> None:
        at = f"record {len(self.leaf_hashes)}"
        _require(self.is_excerpt, f"{at} is hidden or restated, and the bundle is no excerpt")

    def gap(self) -> None:
        self.require_excerpt()
        count = int.from_bytes(self.take(9)[:8], "big")
        _require(count, "a gap is empty")
        for _ in range(count):
            self.leaf_hashes.append(self.take(32))
            self.records.append(_UNSHOWN)
        self.chain = self.take(32)

    def entry(self) -> tuple[bytes, pb.Header | None, bool]:
        """The signed header's hash, the header that is shown, and whether the record is new."""
        length = int.from_bytes(self.take(4), "big")
        if length == _STORED_EARLIER:
            return self.take(32), None, False
        if length not in (_HIDDEN, _RESTATED):
            encoded = self.take(length)
            return format1.keyed("header", encoded), pb.Header.FromString(encoded), True
        self.require_excerpt()
        digest = self.take(32)
        if length == _HIDDEN:
            return digest, None, True
        header = pb.Header.FromString(self.piece())
        body = header.governance.WhichOneof("body")
        _require(body in ("enrolment", "erasure", "policy"), "such a record cannot be restated")
        return digest, header, True

    def batch(self) -> None:
        head = self.take(_HEAD.size)
        time, standing, key_id, stream, first, count, link, signature = _HEAD.unpack(head)
        batch = f"the batch at record {len(self.records)}"
        is_in_range = 1 <= count <= _BATCH_RECORDS_MAX and first < 2**63
        _require(is_in_range and (first or link == format1.ZERO), f"{batch} is malformed")
        envelope, new = format1.keyed("envelope", head[9:]), list[Record]()
        for number in range(first, first + count):
            at = f"record {len(self.leaf_hashes)}"
            digest, header, is_new = self.entry()
            link = format1.keyed("link", link + digest)
            if not is_new:
                # In an excerpt, the earlier record may lie in a gap.
                _require(self.is_excerpt or digest in self.hashes, f"{at} is left out")
                continue
            _require(digest not in self.hashes, f"{at} is repeated")
            self.hashes.add(digest)
            start = _LEAF_START.pack(1, len(self.leaf_hashes), time, standing)
            leaf = start + digest + envelope + self.chain
            self.chain = format1.keyed("chain", leaf)
            self.leaf_hashes.append(hashlib.sha256(b"\0" + leaf).digest())
            if header is None:
                new.append(_UNSHOWN)
                continue
            place = header.key, header.stream, header.number
            _require(place == (key_id, stream, number), f"{at} is out of place")
            new.append(Record(header, time, self.parts(header, at)))
        if not self.records and new:
            # Record 0 is judged by the state that it creates.
            self.admit(new.pop(0))
        key = self.governance.keys.get(key_id) if self.governance else None
        if not self.governance or not key or key.standing(time) != standing:
            raise BundleError(f"the key of {batch} is unknown, revoked or expired")
        message = b"deedbook v1 batch\0" + self.governance.ledger + head[9:51] + link
        is_signed = format1.verifies(key.enrolment.public_key, signature, message)
        _require(is_signed, f"{batch} is not signed")
        for record in new:
            self.admit(record)

    def admit(self, record: Record) -> None:
        if record is _UNSHOWN:
            self.records.append(record)
            return
        try:
            _check_wire_types(record.header)
            check_header(record.header)
            if self.governance:
                self.governance.admit(record.header, record.ledger_time, self.records)
            else:
                self.governance = Governance(record.header)
        except ValueError as error:
            raise BundleError(f"record {len(self.records)}: {error}") from None
        self.records.append(record)

    def parts(self, header: pb.Header, at: str) -> list[bool]:
        parts = [self.piece() for _ in header.commitments]
        for part, commitment in zip(parts, header.commitments, strict=True):
            is_right = not part or format1.keyed("content", part) == commitment
            _require(is_right, f"a part of {at} does not match its commitment")
        return [bool(part) for part in parts]


def _root(leaf_hashes: list[bytes]) -> bytes:
    """The root of RFC 6962's tree, from the hashes of at least one leaf."""
    level = leaf_hashes
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        unpaired = level[len(level) // 2 * 2 :]
        level = [hashlib.sha256(b"\1" + left + right).digest() for left, right in pairs] + unpaired
    return level[0]


def _reads_content(wanted: dict[str, Any]) -> bool:
    return wanted.get("resource") is not None or wanted.get("opaque", False)


def _sound_times(records: list[Record], wanted: dict[str, Any], now: int) -> dict[int, list[int]]:
    """For each record whose ledger time cannot be right, by index, the times that count too."""
    named = [name for name in ("agent", "run") if wanted.get(name) is not None]
    corrected: dict[int, list[int]] = {}
    # For each jump ahead: the time before it, the time after it, and its index.
    jumps: list[tuple[int, int, int]] = []
    latest = None
    for index, record in enumerate(records):
        header = record.header
        is_named = all(wanted[name] == getattr(header, name) for name in named)
        is_shown = not named or index == 0 or (is_named and not is_governance(header))
        if not is_shown or is_masked_copy(header):
            continue
        time = record.ledger_time
        if time - now > _CLOCK_STEP_MAX:
            corrected[index] = [] if latest is None else [latest]
        elif latest is None:
            latest = time
        elif latest - time > _CLOCK_STEP_MAX:
            corrected[index] = [latest]
            last = bisect.bisect_right(jumps, time + _CLOCK_STEP_MAX, key=lambda it: it[0]) - 1
            if last >= 0 and jumps[last][1] - time > latest - jumps[last][1]:
                for ahead in range(jumps[last][2], index):
                    corrected.setdefault(ahead, []).append(time)
                del jumps[last:]
        else:
            if time - latest > _CLOCK_STEP_MAX:
                jumps.append((latest, time, index))
            latest = max(latest, time)
    return corrected


def _check_selection(
    records: list[Record], governance: Governance, wanted: dict[str, Any], version: int, now: int
) -> int:
    """Checks that the bundle carries what its filter selects. Returns the count of actions."""
    by_content = _reads_content(wanted)
    is_filtered = by_content or any(wanted.get(it) is not None for it in (*_IDS, "since", "until"))

    sound_times = _sound_times(records, wanted, now)

    def has_ids(record: Record) -> bool:
        return all(wanted.get(name) in (None, getattr(record.header, name)) for name in _IDS)

    def is_in_window(index: int) -> bool:
        record = records[index]
        since, until = wanted.get("since"), wanted.get("until")
        times = [record.header.time or record.ledger_time]
        if version >= 2 and not is_masked_copy(record.header):
            times += [record.ledger_time, *sound_times.get(index, ())]
        return any((since is None or it >= since) and (until is None or it < until) for it in times)

    def passes(index: int) -> bool:
        return not by_content and has_ids(records[index]) and is_in_window(index)

    of_actions = {
        index: it
        for index, it in enumerate(records)
        if it.header.action and not is_governance(it.header)
    }
    if by_content:
        chosen = {it.ids for it in of_actions.values() if any(it.carried)}
    else:
        chosen = {it.ids for it in of_actions.values() if has_ids(it)}
        chosen &= {it.ids for index, it in of_actions.items() if is_in_window(index)}
    with_runs = chosen | {(agent, run, "") for agent, run, _ in chosen}
    for index, record in enumerate(records):
        if is_governance(record.header):
            is_selected = record.header.kind != pb.KIND_EXPORT
            may_be_withheld = version >= 2 and is_filtered and record.header.kind != pb.KIND_POLICY
        else:
            is_selected = record.ids in with_runs or passes(index)
            may_be_withheld = False
        for number, is_carried in enumerate(record.carried):
            if may_be_withheld and not is_carried:
                continue
            is_due = is_selected and not governance.is_erased(index, record, number)
            how = "should not be there" if is_carried else "is left out"
            _require(is_carried == is_due, f"part {number} of record {index} {how}")
    return len(chosen)


def _trusted(trust: str) -> list[LogKey]:
    lines = [line.split() for line in trust.lstrip("\ufeff").split("\n")]
    rules = [words for words in lines if words and not words[0].startswith("#")]
    logs = [words for words in rules if words[0] == "log" and len(words) in (2, 3)]
    others = [words for words in rules if words not in logs]
    _require(others == [["quorum", "none"]], "the trust file must hold only logs and `quorum none`")
    keys = [LogKey.parse(words[1]) for words in logs]
    _require(len({key.public_key for key in keys}) == len(keys), "a log key is listed twice")
    return keys


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    _require(len(fields) == len(pairs), "the manifest gives a field twice")
    return fields


def _manifest(note: Note) -> dict[str, Any]:
    _require(note.lines[0] == "deedbook export 1", "the manifest is of another version")
    manifest: dict[str, Any] = json.loads("\n".join(note.lines[1:]), object_pairs_hook=_object)
    for name, kind in _MANIFEST_TYPES.items():
        value = manifest.get(name)
        fits = type(value) is kind and (kind is not list or {*map(type, manifest[name])} <= {str})
        _require(fits, f"the manifest's `{name}` is missing or malformed")
    is_switch = type(manifest.get("excerpt", False)) is bool
    _require(is_switch, "the manifest's `excerpt` is malformed")
    wanted = manifest["filter"]
    _require(wanted.keys() <= _FILTER_TYPES.keys(), "the filter has an unknown field")
    for name, kinds in _FILTER_TYPES.items():
        _require(
            name not in wanted or type(wanted[name]) in kinds, f"the filter's `{name}` is malformed"
        )
    since, until = wanted.get("since"), wanted.get("until")
    times = [it for it in (manifest["time"], since, until) if it is not None]
    _require(all(abs(it) < 2**63 for it in times), "a time in the manifest is out of range")
    _require(None in (since, until) or since < until, "the filter's period is empty")
    return manifest


def _check_held(held: str, log_keys: list[LogKey], leaf_hashes: list[bytes]) -> None:
    older, note = format1.Checkpoint.parse(held), Note(held)
    is_within = (
        0 < older.size <= len(leaf_hashes) and _root(leaf_hashes[: older.size]) == older.root
    )
    _require(is_within, "the bundle does not contain the supplied checkpoint")
    verdicts = {it for key in log_keys if key.name == older.origin for it in note.verdicts(key)}
    _require(verdicts == {True}, "this ledger did not sign the supplied checkpoint")


def _verify(bundle: memoryview, trust: str, held: str | None) -> Verdict:
    version = _VERSIONS.get(bytes(bundle[:_FIRST_LINE_BYTES]))
    if version is None:
        raise BundleError("this is not a bundle of version 1 or 2")
    end = len(bundle) - 4 - int.from_bytes(bundle[-4:], "big")
    _require(end >= _FIRST_LINE_BYTES, "the bundle does not end in a manifest")
    note = Note(bytes(bundle[end:-4]).decode())
    log_key = next(filter(note.is_signed_by, _trusted(trust)), None)
    _require(log_key, "no log key of the trust file signed the manifest")
    manifest = _manifest(note)
    checkpoint = format1.Checkpoint.verify(manifest["checkpoint"], str(log_key))
    stated = manifest["format"], manifest["bytes"], manifest["sha256"]
    found = "bundle", end, hashlib.sha256(bundle[:end]).hexdigest()
    _require(stated == found, "the manifest is that of another file")

    wanted = manifest["filter"]
    is_excerpt = version >= 2 and manifest.get("excerpt", False)
    names_any = wanted.get("agent") is not None or wanted.get("run") is not None
    _require(names_any or not is_excerpt, "it is an excerpt, and names no agent or run")
    replay = _Replay(bundle[_FIRST_LINE_BYTES:end], is_excerpt=is_excerpt)
    while replay.rest:
        replay.step()
    governance, leaf_hashes = replay.governance, replay.leaf_hashes
    if not governance or (len(leaf_hashes), _root(leaf_hashes)) != (
        checkpoint.size,
        checkpoint.root,
    ):
        raise BundleError("the records are not the checkpoint's")
    _require(governance.log_keys[-1] == log_key, "the records name another log key")
    rows = _check_selection(replay.records, governance, wanted, version, manifest["time"])
    _require(rows == manifest["rows"], "the manifest miscounts the actions")
    if held is not None:
        _check_held(held, governance.log_keys, leaf_hashes)
    is_complete = not (is_excerpt or _reads_content(wanted))
    return Verdict(checkpoint.size, rows, wanted, is_complete, held is not None)


def verify(bundle: bytes, trust: str, checkpoint: str | None = None) -> Verdict:
    """Takes the texts of a trust file and of a kept checkpoint. Raises `BundleError`."""
    try:
        return _verify(memoryview(bundle), trust, checkpoint)
    except (ValueError, TypeError, AttributeError, RecursionError, DecodeError) as error:
        raise BundleError(f"malformed input: {error}") from error


def _read_text(path: str) -> str:
    data = Path(path).read_bytes()
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return data.decode(encoding).replace("\r\n", "\n")


def _main(paths: list[str]) -> int:
    if len(paths) not in (2, 3):
        print("usage: python -m deedbook.bundle BUNDLE TRUST [CHECKPOINT]", file=sys.stderr)
        return 2
    try:
        verdict = verify(Path(paths[0]).read_bytes(), *map(_read_text, paths[1:]))
    except (OSError, UnicodeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except BundleError as error:
        print(json.dumps({"ok": False, "fault": str(error)}))
        return 1
    print(json.dumps({"ok": True, **vars(verdict)}))
    return 0 if verdict.complete else 3


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
