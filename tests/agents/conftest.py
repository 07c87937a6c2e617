"""Gives each session a laptop of its own, and refuses to start an agent that could reach out."""

from pathlib import Path

import pytest
from hosts import HOSTS, Host
from laptop import Laptop


def pytest_sessionstart() -> None:
    ipv4_routes = Path("/proc/net/route").read_text().splitlines()[1:]
    ipv6_table = Path("/proc/net/ipv6_route")
    ipv6_routes = ipv6_table.read_text().splitlines() if ipv6_table.exists() else []
    devices = {line.split()[0] for line in ipv4_routes} | {line.split()[-1] for line in ipv6_routes}
    if devices - {"lo"}:
        pytest.exit("run these tests with .ci/agents, which leaves the agents only loopback")


@pytest.fixture(scope="module", params=HOSTS)
def host(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Host:
    laptop = Laptop(tmp_path_factory.mktemp(request.param))
    laptop.output("deedbook", "init")
    return HOSTS[request.param](laptop)
