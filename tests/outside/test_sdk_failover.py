"""Several addresses. One ordinary server stands behind stand-ins for a cluster's nodes."""

import contextlib
import os
import socket
import socketserver
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from deedbook import Halted, Invalid, QueryError, Reader, Recorder, Unavailable

POLICY = '[[rule]]\nclass = "deploy"\nstart_level = "approve"\nrequire_approvals = 1\n'
FAULTS = ["dead", "paused", "unavailable"]
TIMEOUT = 3


class Node(socketserver.ThreadingTCPServer):
    """Relays to the ledger while its state is `ready`. Otherwise it is:

    dead         it closes every connection
    paused       it accepts connections, and passes nothing on
    mute         it passes requests on, and no answer back
    unavailable  it says 503, or UNAVAILABLE
    flaky        the same, but its probe says that it is ready
    halted       as flaky, with the ledger's word for a halt
    unready      it relays, but its probe says 503
    """

    def __init__(self, ledger):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.state, self.requests, self._sockets = "ready", [], []
        self._ledger_port = int(ledger.url.rpartition(":")[2])
        self._refuser = grpc.server(ThreadPoolExecutor(2), [self])
        self._refuser_port = self._refuser.add_insecure_port("127.0.0.1:0")
        self._refuser.start()
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def become(self, state):
        self.state = state
        if state not in ("paused", "mute"):
            for each in self._sockets:
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.become("dead")
        self.server_close()
        self._refuser.stop(None).wait()

    def service(self, _):
        code = grpc.StatusCode["FAILED_PRECONDITION" if self.state == "halted" else "UNAVAILABLE"]
        return grpc.unary_unary_rpc_method_handler(lambda _, call: call.abort(code, "not now"))

    def finish_request(self, client, _):
        self._sockets.append(client)
        with contextlib.suppress(OSError):
            start = client.recv(4096, socket.MSG_PEEK) if self.state != "dead" else b""
            if not start:
                return
            self.requests.append(start)
            refusing = ["unavailable"]
            refusing += ["unready"] if start.startswith(b"GET /readyz") else ["flaky", "halted"]
            if self.state not in refusing:
                self._relay(client, self._ledger_port)
            elif start.startswith(b"PRI"):
                self._relay(client, self._refuser_port)
            else:
                client.recv(4096)
                body = f'{{"code": "{self.state}", "error": "not now"}}'
                client.sendall(f"HTTP/1.0 503 Service Unavailable\r\n\r\n{body}".encode())

    def _relay(self, client, port):
        with socket.create_connection(("127.0.0.1", port)) as server:
            back = threading.Thread(target=self._pump, args=[server, client, ("paused", "mute")])
            back.start()
            self._pump(client, server, ("paused",))
            back.join()

    def _pump(self, source, target, silent_when):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if self.state not in silent_when:
                    target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def nodes(ledger):
    with Node(ledger) as first, Node(ledger) as second, Node(ledger) as third:
        yield first, second, third


def urls(nodes):
    return ",".join(node.url for node in nodes)


def only(working, nodes, fault):
    for node in nodes:
        node.become("ready" if node is working else fault)


def demand_approval(ledger):
    Path("policy.toml").write_text(POLICY)
    ledger("policy set policy.toml")
    return f"--yes --key {ledger.key('approver')}"


@pytest.mark.parametrize("fault", [*FAULTS, "flaky"])
def test_writing_authorizing_and_reading_follow_the_one_node_that_works(ledger, nodes, fault):
    approver = demand_approval(ledger)
    reader = Reader(urls(nodes), ledger("token new t"), timeout=TIMEOUT)
    only(nodes[2], nodes, fault)
    with Recorder(ledger.key("executor"), urls(nodes), timeout=TIMEOUT) as recorder:
        action = recorder.run("a", "r").action("deploy", "d", argv=["deploy"])
        recorder.flush()
        assert len(reader.runs()) == 1
        only(nodes[0], nodes, fault)
        action.propose()
        recorder.flush()
        plan = ledger.why("d")["proposals"][-1]["index"]
        ledger(f"approve d {approver} --plan {plan}")
        only(nodes[1], nodes, fault)
        with action.enforced():
            only(nodes[2], nodes, fault)
    story = reader.why("d")
    assert story["status"] == "succeeded" and story["approvals"][0]["cited"]
    assert not list(recorder.spool.glob("*.batch")) and ledger.rows("findings") == []


def test_a_batch_whose_receipt_was_lost_is_stored_once(ledger, nodes):
    key = ledger.key("agent")
    before = ledger.rows("verify")[0]["records"]
    nodes[1].become("dead")
    with Recorder(key, urls(nodes[:2]), timeout=TIMEOUT) as recorder:
        only(nodes[1], nodes, "mute")
        recorder.run("a", "r")
        recorder.flush()
    assert ledger.rows("verify")[0]["records"] == before + 1


def test_an_approval_that_a_failing_node_spent_still_lets_its_command_run(
    ledger, nodes, monkeypatch
):
    approver, urandom, muted = demand_approval(ledger), os.urandom, []
    nodes[1].become("dead")
    with Recorder(ledger.key("executor"), urls(nodes[:2]), timeout=TIMEOUT) as recorder:
        action = recorder.run("a", "r").action("deploy", "d", argv=["deploy"])
        action.propose()
        recorder.flush()
        plan = ledger.why("d")["proposals"][-1]["index"]
        ledger(f"approve d {approver} --plan {plan}")

        def fail_on_the_nonce(length):
            if not muted:
                muted.append(nodes[0].become("mute"))
                nodes[1].become("ready")
            return urandom(length)

        monkeypatch.setattr("os.urandom", fail_on_the_nonce)
        with action.enforced():
            pass
    assert muted and ledger.why("d")["status"] == "succeeded"
    assert ledger.rows("findings") == []


def test_with_no_node_left_records_wait_and_each_node_is_named(ledger, nodes):
    key, reader = ledger.key("agent"), Reader(urls(nodes), ledger("token new t"), timeout=TIMEOUT)
    for node, fault in zip(nodes, FAULTS, strict=True):
        node.become(fault)
    with Recorder(key, urls(nodes), timeout=TIMEOUT) as recorder:
        recorder.run("a", "r")
        for call in recorder.flush, reader.runs:
            with pytest.raises(Unavailable) as raised:
                call()
            assert all(node.url in str(raised.value) for node in nodes)
        nodes[1].become("ready")
        recorder.flush()
    assert len(reader.runs()) == 1


def test_a_node_that_stores_nothing_is_the_last_choice_and_gets_no_token(ledger, nodes):
    token = ledger("token new t").strip()
    reader = Reader(urls(nodes[:2]), token)
    nodes[0].become("unready")
    assert reader.runs().rows == []
    assert not any(token.encode() in request for request in nodes[0].requests)
    nodes[1].become("dead")
    assert reader.runs().rows == []
    assert any(token.encode() in request for request in nodes[0].requests)


def test_a_halt_or_a_refusal_is_not_put_to_another_node(ledger, nodes):
    key, token = ledger.key("agent"), ledger("token new t")
    nodes[0].become("halted")
    nodes[1].become("unready")
    with pytest.raises(Halted):
        Reader(urls(nodes[:2]), token).runs()
    with pytest.raises(Halted), Recorder(key, urls(nodes[:2])) as recorder:
        recorder.run("a", "r")
    nodes[0].become("ready")
    with pytest.raises(QueryError):
        Reader(urls(nodes[:2]), token).why("nothing")
    assert all(b"/readyz" in request for request in nodes[1].requests)


def test_a_program_that_never_closes_fails_over_as_it_exits(ledger, nodes):
    nodes[1].become("dead")
    program = f"""
from deedbook import Recorder
recorder = Recorder({ledger.key("agent")!r}, {urls(nodes[:2])!r})
unfinished = recorder.batch()
unfinished.__enter__()
recorder.run("a", "r")
input("ready\\n")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as child:
        child.stdout.readline()
        only(nodes[1], nodes, "dead")
        child.communicate(b"\n", timeout=60)
    assert len(ledger.rows("runs")) == 1


def test_an_openssh_keys_records_are_sent_whatever_the_addresses_are_by_then(ledger, nodes):
    subprocess.check_call(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "id"])
    ledger("key new mine --role agent --all-agents --ssh id.pub")
    with Recorder("id", nodes[0].url) as recorder:
        nodes[0].become("dead")
        recorder.run("a", "r")
    assert ledger.rows("runs") == []
    Recorder("id", urls(nodes)).close()
    assert len(ledger.rows("runs")) == 1


def test_each_address_is_checked(ledger):
    for bad in "", "127.0.0.1:1", "http://127.0.0.1:0", "http://127..1", "http://:x@127.0.0.1:1":
        with pytest.raises(Invalid, match="server"):
            Reader(f"{ledger.url},{bad}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        both = f"http://127.0.0.1:{closed.getsockname()[1]}, {ledger.url}"
        assert Reader(both, ledger("token new t")).runs().rows == []
    Path("a,b").symlink_to("ledger")
    assert Reader("unix:a,b/run/serve.sock").runs().rows == []
