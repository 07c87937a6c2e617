"""One session of a real agent with hooks installed, and what the ledger says of it."""

import functools
import json
import time
from collections.abc import Sequence

from hosts import Host
from laptop import Laptop, Row
from play import Act, Play
from scripted_model import ScriptedModel

_LATE_RECORDS_SECONDS_MAX = 90
_POLL_SECONDS = 0.25


class Session:
    """Making one installs the hooks and runs the agent through its plays."""

    def __init__(self, host: Host, plays: Sequence[Play], *install_flags: str) -> None:
        self.host = host
        self.laptop = host.laptop
        self.plays = plays
        self.model = ScriptedModel(plays)
        with self.model.serving():
            host.configure(self.model.url)
            self.installed = self.laptop.run(
                "deedbook", "hook", "install", host.name, *install_flags
            )
            self.done = host.start(self.model.url, plays[0].prompt)

    def acts(self) -> list[tuple[Act, str]]:
        """Each act of each play, with the reasoning that led to it."""
        return [each for play in self.plays for each in play.acts()]

    @functools.cached_property
    def runs(self) -> list[Row]:
        """The runs of the plays, in their order, once the hooks have sent what comes late."""
        deadline = time.monotonic() + _LATE_RECORDS_SECONDS_MAX
        while self.installed.returncode == 0 and time.monotonic() < deadline:
            if self._are_complete(self._hosts_runs()):
                break
            time.sleep(_POLL_SECONDS)
        return self._hosts_runs()

    @functools.cached_property
    def stories(self) -> list[Row]:
        """What `why` says of each action that the hooks alone have recorded."""
        return stories(self.laptop) if self.runs else []

    def story_of(self, act: Act) -> Row:
        found = stories_of(act, self.stories)
        assert len(found) == 1, f"{len(found)} actions hold {act.mark!r}"
        return found[0]

    def _hosts_runs(self) -> list[Row]:
        return sorted(self.laptop.ask("runs"), key=lambda run: run["parent_run"] is not None)

    def _are_complete(self, runs: Sequence[Row]) -> bool:
        """Whether they have what a host writes last."""
        ended = [run for run in runs if run["ended"] and run.get("output_tokens")]
        cost = self.host.cost_micros(self.done, self.plays)
        return len(ended) == len(self.plays) and total_cost(runs) == cost


def total_cost(runs: Sequence[Row]) -> int | None:
    return sum(run.get("cost_micros") or 0 for run in runs) or None


def stories(laptop: Laptop, *location: str) -> list[Row]:
    """What `why` says of each action in a ledger."""
    refs = [row["ref"] for row in laptop.ask("actions", *location)]
    return [laptop.ask("why", ref, *location)[0] for ref in refs]


def stories_of(act: Act, among: Sequence[Row]) -> list[Row]:
    """The stories whose command, or else whose plan, holds the act's mark."""

    def steps(story: Row) -> str:
        return json.dumps([story["tool"], story["commands"] or story["proposals"]])

    return [story for story in among if act.mark in steps(story)]
