"""Choosing among the nodes of a cluster. A lone server is a cluster of one."""

import contextlib
import http.client
import math
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from ._address import Address, Tls
from ._errors import Halted, Invalid, Unavailable

# A node that is paused still accepts connections, so only an answer counts.
_PROBE_SECONDS = 3.0
# How long each node is asked before the next.
_HEAD_START_SECONDS = 0.1

T = TypeVar("T")


class Nodes:
    """It has no lock, so that threads and forks may share it. A race costs only a probe."""

    def __init__(self, server: str | None, tls: Tls | None, timeout: float) -> None:
        urls = (server or os.environ.get("DEEDBOOK_SERVER", "")).strip()
        if not urls:
            raise Invalid("no server: pass its URL, or set DEEDBOOK_SERVER")
        if not 0 < timeout < math.inf:
            raise Invalid(f"timeout is {timeout}, and must be a number of seconds above 0")
        # A socket's path may hold a comma.
        listed = [urls] if urls.startswith("unix:") else urls.split(",")
        #: The one that last answered comes first, and those that failed last.
        self.addresses = [Address(url.strip(), tls) for url in listed]
        self.timeout = timeout
        self._chosen: Address | None = None

    def ask(self, call: Callable[[Address], T], *, choose_again: bool = False) -> T:
        """Repeats `call`, which must be safe to repeat, until a node is available or none left."""
        untried = list(self.addresses)
        if len(untried) == 1:
            return call(untried[0])
        node = (None if choose_again else self._chosen) or self._choose(untried) or untried[0]
        failures = []
        while True:
            untried.remove(node)
            others = [each for each in self.addresses if each is not node]
            try:
                answer = call(node)
            except Unavailable as error:
                self._chosen, self.addresses = None, [*others, node]
                # Another node's answer must not hide that the ledger needs its operator.
                if isinstance(error, Halted):
                    raise
                failures.append(str(error))
            else:
                self._chosen, self.addresses = node, [node, *others]
                return answer
            successor = self._choose(untried)
            if not successor:
                failures += [f"no answer from {each.url}" for each in untried]
                raise Unavailable("; ".join(failures))
            node = successor

    def _choose(self, nodes: Sequence[Address]) -> Address | None:
        """The first that is storing batches, or else one that answers at all."""
        probe_timeout = min(self.timeout, _PROBE_SECONDS)
        statuses = queue.SimpleQueue[tuple[Address, int | None]]()

        def probe(node: Address) -> None:
            statuses.put((node, _readiness(node, probe_timeout)))

        unasked, unheard, answering, deadline = list(nodes), len(nodes), None, 0.0
        while unheard:
            if unasked:
                _in_background(probe, unasked.pop(0))
                deadline = time.monotonic() + probe_timeout
            wait = _HEAD_START_SECONDS if unasked else max(deadline - time.monotonic(), 0)
            try:
                node, status = statuses.get(timeout=wait)
            except queue.Empty:
                if unasked:
                    continue
                break
            if status == 200:
                return node
            unheard -= 1
            answering = answering or (node if status else None)
        return answering


def _readiness(node: Address, timeout: float) -> int | None:
    try:
        with contextlib.closing(node.connect(timeout)) as connection:
            connection.request("GET", "/readyz")
            return connection.getresponse().status
    except (OSError, http.client.HTTPException):
        return None


def _in_background(probe: Callable[[Address], None], node: Address) -> None:
    try:
        threading.Thread(target=probe, args=[node], name="deedbook probe", daemon=True).start()
    except RuntimeError:
        # No thread can start while Python exits, which is when an open recorder is flushed.
        probe(node)
