"""Queries over HTTP. An answer is whole, or an error."""

import contextlib
import http.client
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypedDict
from urllib.parse import urlencode

from typing_extensions import Unpack

from ._address import Address, Tls
from ._errors import DeedbookError, Halted, Invalid, QueryError, Unavailable
from ._nodes import Nodes
from ._sink import log
from ._values import text

Row = dict[str, Any]
Parameter = str | int | float | bool | datetime | None

# A URI, or a path from the root, the home folder, a Windows drive or a share.
_ROOTED = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://|/|~(/|$)|[A-Za-z]:([/\\]|$)|\\\\")


class Filters(TypedDict, total=False):
    """A time may also be text: RFC 3339, a date, or a span before now such as `2h`."""

    agent: str
    run: str
    class_: str
    environment: str
    since: datetime | str
    until: datetime | str


@dataclass
class Answer:
    """Iterating gives the rows."""

    rows: list[Row] = field(default_factory=list)
    #: The answer holds for the ledger's first so many records.
    ledger_size: int = 0
    #: What the rows do not show. They are logged as warnings too.
    notes: list[Any] = field(default_factory=list)
    #: If this is not empty, rows may be missing or wrong.
    damage: list[Any] = field(default_factory=list)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


class Damaged(DeedbookError):
    """The query met damage, so rows may be missing or wrong."""

    def __init__(self, message: str, answer: Answer | None = None) -> None:
        super().__init__(message)
        #: What could be read.
        self.answer = Answer() if answer is None else answer


class Reader:
    """Asks a server, or a cluster whose URLs `server` gives with commas between them.

    `server` and `token` default to `DEEDBOOK_SERVER` and `DEEDBOOK_TOKEN`. `timeout` is in seconds,
    for each wait on a node.
    """

    def __init__(
        self,
        server: str | None = None,
        token: str | None = None,
        *,
        tls: Tls | None = None,
        timeout: float = 120.0,
    ) -> None:
        self._nodes = Nodes(server, tls, timeout)
        token = (token or os.environ.get("DEEDBOOK_TOKEN", "")).strip()
        if not re.fullmatch("[!-~]*", token):
            raise Invalid("the token is malformed; `deedbook token new` prints one")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def agents(self, **filters: Unpack[Filters]) -> Answer:
        return self._whole("agents", {**filters})

    def runs(self, **filters: Unpack[Filters]) -> Answer:
        return self._whole("runs", {**filters})

    def actions(self, **filters: Unpack[Filters]) -> Answer:
        return self._whole("actions", {**filters})

    def touched(self, **filters: Unpack[Filters]) -> Answer:
        return self._whole("touched", {**filters})

    def who(self, resource: str | os.PathLike[str], **filters: Unpack[Filters]) -> Answer:
        """The actions that concerned a path or URI, or anything below it.

        A relative path starts from the working folder, as it does when it is recorded.
        """
        return self._whole("who", {"resource": os.fspath(resource), **filters})

    def why(self, ref: str) -> Row:
        """One action's story."""
        rows = self.query("why", ref=ref).rows
        if len(rows) != 1:
            raise QueryError(f"the server gave {len(rows)} stories for {ref!r}")
        return rows[0]

    def checkpoint(self) -> str:
        """The signed note, as the server gives it. `format1.Checkpoint.verify` checks one."""
        return self._fetch("checkpoint", {}).decode(errors="replace")

    def query(self, route: str, /, **parameters: Parameter) -> Answer:
        """Every row of any route under `/v1/` that gives pages, such as `findings`.

        A trailing underscore is dropped from a parameter's name, as in `class_`.
        """
        return self._whole(route, {**parameters})

    def pages(self, route: str, /, **parameters: Parameter) -> Iterator[Answer]:
        """As `query`, a page at a time. Damage is raised in place of the page that met it."""
        for page in self._pages(route, {**parameters}):
            yield _undamaged(page)

    def get(self, route: str, /, **parameters: Parameter) -> Any:
        """The JSON of one request, for routes that give no pages, such as `verify`."""
        value = self._json(route, {**parameters})
        if isinstance(value, dict) and "rows" in value and "next" in value:
            if value["next"] is not None:
                raise Invalid(f"{route} has more than one page: use query or pages")
            _undamaged(_page(route, value))
        return value

    def _whole(self, route: str, parameters: dict[str, object]) -> Answer:
        whole = Answer()
        for page in self._pages(route, parameters):
            whole.rows += page.rows
            whole.ledger_size = page.ledger_size
            whole.notes += [each for each in page.notes if each not in whole.notes]
            whole.damage += [each for each in page.damage if each not in whole.damage]
        return _undamaged(whole)

    def _pages(self, route: str, parameters: dict[str, object]) -> Iterator[Answer]:
        if route in ("agents", "runs", "touched"):
            # Each page of these costs the server as much as the whole answer.
            parameters.setdefault("limit", 1_000_000)
        noted: list[Any] = []
        while True:
            value = self._json(route, parameters)
            page = _page(route, value)
            for note in page.notes:
                if note not in noted:
                    log.warning("%s: %r", route, note)
                    noted.append(note)
            yield page
            if value["next"] is None:
                return
            if value["next"] == parameters.get("cursor"):
                raise QueryError(f"the server gave the same page of {route} twice")
            parameters["cursor"] = value["next"]

    def _json(self, route: str, parameters: dict[str, object]) -> Any:
        try:
            return json.loads(self._fetch(route, parameters))
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise QueryError(f"the answer to {route} is not JSON", 200) from None

    def _fetch(self, route: str, parameters: dict[str, object]) -> bytes:
        if not re.fullmatch(r"[\w-]+(/[\w-]+)*", route, re.ASCII):
            raise Invalid(f"{route!r} is no route: give what follows /v1/, such as 'actions'")
        given = {
            k.removesuffix("_"): _parameter(k, v) for k, v in parameters.items() if v is not None
        }
        path = f"/v1/{route}?{urlencode(given)}"
        # A query may take minutes, so only a probe can tell soon that its node has stopped.
        return self._nodes.ask(lambda node: self._get(node, route, path), choose_again=True)

    def _get(self, node: Address, route: str, path: str) -> bytes:
        try:
            with contextlib.closing(node.connect(self._nodes.timeout)) as connection:
                connection.request("GET", path, headers=self._headers)
                response = connection.getresponse()
                body = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable(f"cannot read from {node.url}: {error!r}") from None
        if response.status != 200:
            raise _failure(f"{route} at {node.url}", response.status, body)
        return body


def _parameter(name: str, value: object) -> str:
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise Invalid(f"{name} has no time zone")
        return value.isoformat()
    if name == "resource":
        value = _rooted(str(value))
    return str(value).lower() if isinstance(value, bool) else text(str(value))


def _rooted(resource: str) -> str:
    """The server does not know this process's working folder."""
    if not resource:
        raise Invalid("the resource is empty: name a path or a URI")
    return resource if _ROOTED.match(resource) else os.path.join(os.getcwd(), resource)


def _page(route: str, value: Any) -> Answer:
    match value:
        case {
            "rows": list(rows),
            "next": str() | None,
            "ledger_size": int(size),
            "notes": list(notes),
            "damage": list(damage),
        }:
            return Answer(rows, size, notes, damage)
    raise QueryError(f"the answer to {route} is not a page of rows; use get", 200)


def _undamaged(answer: Answer) -> Answer:
    if answer.damage:
        raise Damaged(f"rows may be missing or wrong: {answer.damage!r}", answer)
    return answer


def _failure(asked: str, status: int, body: bytes) -> DeedbookError:
    try:
        said = json.loads(body)
        code, message = str(said["code"]), f"{asked}: {said['error']!r}"
        if said.get("next_step"):
            message += f"; {said['next_step']!r}"
    except (ValueError, KeyError, TypeError):
        code, message = "", f"{asked}: HTTP status {status}"
    if code == "damaged":
        return Damaged(message)
    if code == "halted":
        return Halted(message)
    return Unavailable(message) if status in (502, 503, 504) else QueryError(message, status, code)
