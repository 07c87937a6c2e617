"""The entry point for writing."""

import functools
import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from types import TracebackType
from typing import ParamSpec

from _deedbook_schema import record_pb2 as pb
from typing_extensions import Self, Unpack

from ._address import Tls
from ._channel import Channel
from ._effects import users_effects
from ._errors import DeedbookError, Invalid
from ._key import Key
from ._nodes import Nodes
from ._note import LogKey
from ._origin import MACHINE_LABEL, machine, person
from ._producer import Producer, delaying_forks
from ._redact import Redactor
from ._redact.own import users_patterns
from ._run import Run
from ._sink import Sink, ledger_of, log
from ._spool import Spool, default_root
from ._threads import in_thread, opened_in_thread, opening_in_thread
from ._values import Extras, amount, text

_P = ParamSpec("_P")


class Recorder:
    """Writes to one ledger with one key. Threads and forked children may share it.

    Each record is synced to the spool before its call returns, and sent in the background.
    Opening a recorder also sends what earlier ones left in the spool.

    `server` defaults to `DEEDBOOK_SERVER`, and may give a cluster's URLs with commas between them.
    `redact` gives more kinds of secret, each with its regular expression. With `log_key`, from
    `deedbook trust`, no other key's receipt is believed. With `require_receipt`, no action runs
    during an outage. `timeout` is in seconds, for each call to a node.
    """

    def __init__(
        self,
        key: Key | str | os.PathLike[str],
        server: str | None = None,
        *,
        spool: str | os.PathLike[str] | None = None,
        tls: Tls | None = None,
        redact: Mapping[str, str] | None = None,
        log_key: str | None = None,
        require_receipt: bool = False,
        timeout: float = 10.0,
    ) -> None:
        key = key if isinstance(key, Key) else Key.load(key)
        channel = Channel(Nodes(server, tls, timeout))
        if log_key is not None:
            try:
                LogKey.parse(log_key)
            except ValueError as error:
                raise Invalid(f"log_key is not one from `deedbook trust`: {error}") from None
        redactor = Redactor([*users_patterns().items(), *(redact or {}).items()], os.environ)
        self._tools = users_effects()
        ledger = key.ledger
        if ledger is None:
            # An OpenSSH key does not name its ledger, and nothing can be signed without that.
            with delaying_forks():
                ledger = ledger_of(channel, key)
        folder = Spool(Path(spool or default_root(), f"{ledger[:8].hex()}-{key.id.hex()}"))
        sink = Sink(channel, key, ledger, folder, log_key)
        self._producer = Producer(key, folder, sink, redactor)
        self._require_receipt = require_receipt

    @classmethod
    def aopen(
        cls: Callable[_P, "Recorder"], *args: _P.args, **kwargs: _P.kwargs
    ) -> AbstractAsyncContextManager["Recorder"]:
        """Takes the constructor's arguments, and opens in `async with` without blocking."""
        return opened_in_thread(functools.partial(cls, *args, **kwargs))

    @property
    def spool(self) -> Path:
        """This key's folder in the spool."""
        return self._producer.spool.folder

    @property
    def checkpoint(self) -> str | None:
        """The latest verified checkpoint, as `deedbook verify --checkpoint` takes it."""
        held = self._producer.sink.checkpoint
        return held.note if held else None

    def run(
        self,
        agent: str,
        id: str | None = None,
        *,
        goal: str = "",
        environment: str = "",
        owner: str = "",
        on_behalf_of: str = "",
        model: str = "",
        model_version: str = "",
        model_epoch: str = "",
        parent_run: str = "",
        loop_location: str = "",
        cost_cap_micros: int | None = None,
        action_cap: int | None = None,
        **extras: Unpack[Extras],
    ) -> Run:
        """Records the start of a run. Leaving its `with` block records the end.

        Unless stated, its machine is this one, and its person is its parent run's or this user.
        """
        id = str(uuid.uuid4()) if id is None else id
        # A gate ties a level to the epoch, so a named model must not go without one.
        model_epoch = model_epoch or "@".join(part for part in (model, model_version) if part)
        run = self.join(agent, id, environment=environment, model_epoch=model_epoch)
        header = pb.Header(
            kind=pb.KIND_RUN,
            outcome=pb.OUTCOME_STARTED,
            parent_run=self._producer.id("parent_run", parent_run, required=False),
            cost_cap=amount("cost_cap_micros", cost_cap_micros),
            action_cap=amount("action_cap", action_cap),
        )
        details = pb.RunDetails(
            goal=text(goal),
            owner=text(owner),
            on_behalf_of=text(on_behalf_of or ("" if parent_run else person())),
            model=text(model),
            model_version=text(model_version),
            loop_location=text(loop_location),
        )
        labels = {MACHINE_LABEL: text(machine())}
        run._start(header, pb.Details(run=details, labels=labels), extras)
        return run

    arun = opening_in_thread(run)

    def join(self, agent: str, run: str, *, environment: str = "", model_epoch: str = "") -> Run:
        """Another party's run, to approve, execute or watch. Records neither start nor end."""
        return Run(
            self._producer, self._require_receipt, self._tools, agent, run, environment, model_epoch
        )

    def batch(self) -> AbstractContextManager[None]:
        """Within this block, up to 1,024 records share a signature and a sync.

        They are durable when the block ends. A command is still durable before it runs.
        """
        return self._producer.deferring()

    def flush(self) -> None:
        """Returns once the ledger has everything in the spool, under checked receipts.

        Raises `Unavailable` if it has not, and `Refused` for batches set aside since the last call.
        """
        self._producer.check_open()
        self._producer.flush()

    def close(self) -> None:
        """Flushes. An outage is only logged here: the next recorder sends what is left."""
        self._producer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        try:
            self.close()
        except DeedbookError as failure:
            if error is None:
                raise
            log.error("%s", failure)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        await in_thread(functools.partial(self.__exit__, kind, error, trace))
