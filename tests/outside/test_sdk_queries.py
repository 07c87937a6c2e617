"""A query's answer is whole, or an error."""

import contextlib
import http.server
import json
import threading
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from deedbook import Damaged, Invalid, QueryError, Reader, Recorder, Resource, Unavailable


@pytest.fixture
def reader(ledger):
    return Reader(ledger.url, ledger("token new t"))


def test_answers_match_the_commands_across_pages(ledger, reader):
    with Recorder(ledger.key("agent"), ledger.url) as recorder, recorder.batch():
        run = recorder.run("a&b=c", "r")
        for number in range(1001):
            touched = [Resource(f"/srv/{number}", "update")]
            run.action("edit" if number else "first", str(number)).result(resources=touched)
    for route in "agents", "runs", "actions", "touched":
        assert getattr(reader, route)().rows == ledger.rows(route)
    assert reader.who(Path("/srv")).rows == ledger.rows("who /srv")
    assert reader.why("7") == ledger.why("7")
    assert [len(page) for page in reader.pages("actions", limit=400)] == [400, 400, 201]
    soon = datetime.now(timezone(timedelta(hours=2))) + timedelta(hours=1)
    assert [r["action"] for r in reader.actions(agent="a&b=c", class_="first", until=soon)] == ["0"]
    assert reader.actions(since=soon).rows == []
    assert reader.checkpoint() == ledger("checkpoint")
    assert Reader("unix:ledger/run/serve.sock").get("verify")["records"] == 1005
    with pytest.raises(Invalid, match="more than one page"):
        reader.get("actions")


def test_a_relative_path_is_found_as_it_was_recorded(ledger, reader):
    names = ["src/a.py", "~/b", "C:\\c", "\\\\host\\d", "k8s://prod/e"]
    with Recorder(ledger.key("executor"), ledger.url) as recorder:
        run = recorder.run("a", "r")
        for name in names:
            run.action("edit").result(resources=[Resource(name, "update")])
        run.action("undo").rollback("succeeded", resources=[Resource("undone", "update")])
        run.action("send").egress("allowed", resources=[Resource("sent", "read")])
    for name in *names, "./src", "src/*.py", Path("src"), "undone", "sent":
        assert len(ledger.rows(f"who {name}")) == 1
        assert reader.who(name).rows == ledger.rows(f"who {name}")
    assert len(reader.query("actions", resource="src")) == 1
    with pytest.raises(Invalid, match="empty"):
        reader.who("")


def test_errors_keep_their_codes(ledger, reader):
    for code, ask in [
        ("not-found", lambda: reader.why("nothing")),
        ("invalid", lambda: reader.actions(since="teatime")),
        ("invalid", lambda: reader.actions(agnet="typo")),
        ("unauthenticated", lambda: Reader(ledger.url, "wrong").runs()),
    ]:
        with pytest.raises(QueryError) as raised:
            ask()
        assert raised.value.code == code
    with pytest.raises(Invalid, match="no route"):
        reader.get("../metrics")
    ledger.stop()
    with pytest.raises(Unavailable):
        reader.runs()


def test_notes_and_damage_are_never_silent(ledger, reader, caplog):
    with Recorder(ledger.key("agent"), ledger.url) as recorder:
        with recorder.join("a", "r").action("shell", "x", script="./make-a-mess"):
            pass
        recorder.run("a", "r")
    (note,) = reader.touched().notes
    assert note in caplog.text
    (content,) = Path("ledger/segments").glob("*.content")
    with content.open("r+b") as file:
        file.seek(content.read_bytes().index(b"make-a-mess"))
        file.write(b"M")
    with pytest.raises(Damaged) as raised:
        reader.actions()
    assert raised.value.answer.damage
    for ask in lambda: reader.why("x"), lambda: next(reader.pages("actions")):
        with pytest.raises(Damaged):
            ask()


@contextlib.contextmanager
def answering(status, headers, body):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield Reader(f"http://127.0.0.1:{server.server_port}", "token")
        finally:
            server.shutdown()


ENDLESS = json.dumps({"rows": [], "next": "1", "ledger_size": 1, "notes": [], "damage": []})


@pytest.mark.parametrize(
    ("status", "headers", "body", "error", "said"),
    [
        (200, {"Content-Length": "999"}, ENDLESS, Unavailable, "IncompleteRead"),
        (200, {}, ENDLESS, QueryError, "same page"),
        (200, {}, '{"rows": []}', QueryError, "not a page"),
        (200, {}, "<html>", QueryError, "not JSON"),
        (302, {"Location": "/elsewhere"}, "", QueryError, "302"),
        (502, {}, "<html>", Unavailable, "502"),
    ],
)
def test_a_broken_proxy_gives_no_rows(status, headers, body, error, said):
    with answering(status, headers, body) as reader, pytest.raises(error, match=said):
        reader.actions()


def test_damage_that_took_every_row_is_kept():
    page = {"rows": [], "next": None, "ledger_size": 9, "notes": [], "damage": ["record 3"]}
    with answering(200, {}, json.dumps(page)) as reader, pytest.raises(Damaged) as raised:
        reader.actions()
    assert (raised.value.answer.damage, raised.value.answer.ledger_size) == (["record 3"], 9)
