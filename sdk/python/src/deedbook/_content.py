"""Turns a record's details and attachments into parts: secrets out, then cut to the limits."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from _deedbook_schema import record_pb2 as pb
from blake3 import blake3
from google.protobuf.message import Message

from ._errors import Invalid
from ._redact import Redactor
from ._values import Attachment, text

TEXT_BYTES_MAX = 256 << 10
_TEXT_BYTES_MIN = 1 << 10
_DETAILS_BYTES_MAX = (1 << 20) - 16
_ATTACHMENTS_MAX = 255
_ATTACHMENT_BYTES_MAX = (8 << 20) - 16
# With the details and the header, a record then fits a batch of its own.
_ALL_ATTACHMENTS_BYTES_MAX = 14 << 20


class _Text(NamedTuple):
    field: str
    value: str
    replace: Callable[[str], None]


def parts(
    details: pb.Details, attachments: Sequence[Attachment], redactor: Redactor
) -> list[bytes]:
    """A digest is of redacted text: one of the original would confirm a guess at the secret."""
    if len(attachments) > _ATTACHMENTS_MAX:
        raise Invalid(f"a record has at most {_ATTACHMENTS_MAX} attachments")
    for attachment in attachments:
        details.attachments.add(name=text(attachment.name), media_type=text(attachment.media_type))
    _redact(details, redactor)
    room, attached = _ALL_ATTACHMENTS_BYTES_MAX, []
    for number, attachment in enumerate(attachments, 1):
        data = attachment.data
        whole = redactor.data(text(data).encode() if isinstance(data, str) else bytes(data))
        attached.append(whole[: min(room, _ATTACHMENT_BYTES_MAX)])
        room -= len(attached[-1])
        if len(attached[-1]) < len(whole):
            details.cuts.append(_cut(f"attachment {number}", whole))
    return [_fit(details).SerializeToString(), *attached]


def _redact(message: Message, redactor: Redactor) -> None:
    for field, value in message.ListFields():
        if isinstance(value, str):
            clean = redactor.json if field.name == "arguments" else redactor.text
            setattr(message, field.name, clean(value))
        elif isinstance(value, Message):
            _redact(value, redactor)
        elif hasattr(value, "items"):
            # A label's name says what its value is. A digest's names a file.
            pairs = {
                redactor.key(name): redactor.named(name if field.name == "labels" else "", each)
                for name, each in value.items()
            }
            value.clear()
            value.update(pairs)
        elif field.name == "argv":
            value[:] = redactor.argv(list(value))
        elif field.type == field.TYPE_STRING:
            value[:] = [redactor.text(each) for each in value]
        elif field.type == field.TYPE_MESSAGE:
            for each in value:
                _redact(each, redactor)


def _fit(whole: pb.Details) -> pb.Details:
    """Cuts long texts ever shorter, and then the ends off long lists, until the details fit."""
    if whole.ByteSize() <= TEXT_BYTES_MAX:
        return whole
    text_bytes, items = TEXT_BYTES_MAX, None
    while True:
        details = pb.Details()
        details.CopyFrom(whole)
        cuts = [] if items is None else list(_shorten_lists(details, items))
        for each in list(_texts(details)):
            encoded = each.value.encode()
            if len(encoded) > text_bytes:
                each.replace(encoded[:text_bytes].decode(errors="ignore"))
                cuts.append(_cut(each.field, encoded))
        details.cuts.extend(cuts)
        if details.ByteSize() <= _DETAILS_BYTES_MAX:
            return details
        if text_bytes > _TEXT_BYTES_MIN:
            text_bytes //= 4
        elif items == 0:
            raise Invalid("the record's details cannot be cut to 1 MiB")
        else:
            items = 16384 if items is None else items // 2


def _texts(message: Message) -> Iterator[_Text]:
    for field, value in message.ListFields():
        if isinstance(value, str):
            yield _Text(field.name, value, functools.partial(setattr, message, field.name))
        elif isinstance(value, Message):
            yield from _texts(value)
        elif hasattr(value, "__len__") and not isinstance(value, bytes):
            for place, each in _entries(value):
                if isinstance(each, Message):
                    yield from _texts(each)
                else:
                    yield _Text(field.name, each, functools.partial(operator.setitem, value, place))


def _shorten_lists(message: Message, items: int) -> Iterator[pb.Cut]:
    for field, value in message.ListFields():
        if isinstance(value, Message):
            yield from _shorten_lists(value, items)
        elif field.name in ("attachments", "cuts") or isinstance(value, str | bytes):
            continue
        elif hasattr(value, "__len__"):
            if len(value) > items:
                # The whole list is measured as a message that holds nothing else.
                alone = type(message)(**{field.name: value})
                yield _cut(field.name, alone.SerializeToString(deterministic=True))
                for place, _ in reversed(_entries(value)[items:]):
                    del value[place]
            for _, each in _entries(value):
                if isinstance(each, Message):
                    yield from _shorten_lists(each, items)


def _entries(container: Any) -> list[tuple[Any, Any]]:
    """Of a repeated field or a map."""
    return sorted(container.items()) if hasattr(container, "items") else list(enumerate(container))


def _cut(field: str, whole: bytes) -> pb.Cut:
    return pb.Cut(field=field, full_bytes=len(whole), digest=blake3(whole).digest())
