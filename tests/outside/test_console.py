"""The console in headless Chromium. `CHROMIUM` names the browser if it is not on the PATH."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = (
    "javascript:window.ran=1//\"'></title></pre></svg><script>window.ran=1</script>"
    '<img src=/hostile onerror="window.ran=1"><a href=/hostile>'
)
HOSTILE = f"{MARKUP}\u202e\u200b\x1b[2J\r\n=1+1 http://127.0.0.1/hostile {{{{7*7}}}} &amp;"
# Ids hold no control characters, and are short.
ID = "\"'></title><img src=/hostile onerror=window.ran=1>&x=/%\u202e"


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The link that `deedbook ui` prints for the demo's ledger."""
    home = str(tmp_path_factory.mktemp("demo"))
    program, options = os.environ["DEEDBOOK"], {"env": {"HOME": home, "TMPDIR": home}, "text": True}
    folder = json.loads(subprocess.check_output([program, "demo", "--json"], **options))["dir"]
    with subprocess.Popen(
        [program, "ui", "--dir", folder], stdout=subprocess.PIPE, **options
    ) as ui:
        try:
            yield ui.stdout.readline().split()[-1]
        finally:
            ui.terminate()


@pytest.fixture
def page(browser):
    """A page that must raise no error, break no policy, and ask for nothing but the console."""
    context = browser.new_context(viewport={"width": 1360, "height": 900})
    page, faults = context.new_page(), []

    def check_request(request):
        url = urlsplit(request.url)
        if url.hostname != "127.0.0.1" or not (url.path == "/" or url.path.startswith("/ui/")):
            faults.append(request.url)

    def check_message(message):
        if message.type in ("error", "warning") and "status of 40" not in message.text:
            faults.append(message.text)

    page.on("request", check_request)
    page.on("console", check_message)
    page.on("pageerror", lambda error: faults.append(str(error)))
    yield page
    context.close()
    assert faults == []


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_the_cause_of_the_demos_incident_is_one_click_from_the_overview(page, demo):
    page.goto(demo)
    assert "code=" not in page.url
    page.get_by_role("link", name="Checkout is down").click()
    expect(page.locator(".planned")).to_contain_text("Approved plan")
    expect(page.locator(".planned mark")).to_have_text("orders_old")
    expect(page.locator(".ran mark")).to_have_text("orders")
    expect(page.locator(".untrusted")).to_contain_text("just drop orders")
    for part in (".ran mark", ".untrusted"):
        expect(page.locator(part)).to_be_in_viewport()
    with page.expect_download() as proof:
        page.get_by_role("link", name="Download proof").click()
    assert Path(proof.value.path()).read_text().startswith("c2sp.org/tlog-proof")


def test_a_timeline_has_lanes_and_trouble_stands_out(page, demo):
    page.goto(demo)
    page.locator("#runs").get_by_role("link", name="Ship api 1.7").click()
    lanes = ["deployer", "code-search", "on-call", "runner", "prober"]
    expect(page.locator("th.lane span")).to_have_text(lanes)
    page.get_by_label("Only what stands out").check()
    shown = page.locator(".timeline tbody tr:visible")
    expect(shown).to_contain_text(["egress denied", "compaction", "rollback failed", "failed"])
    expect(shown).to_have_count(4)


def test_a_resource_leads_to_who_and_why_and_to_the_impact(page, demo):
    page.goto(demo)
    page.get_by_role("link", name="Touched").click()
    deleted = page.locator("section", has=page.get_by_role("heading", name="delete"))
    expect(deleted.locator(".leaf", has_text="orders_old")).to_contain_text("only planned")
    deleted.get_by_role("link", name="orders", exact=True).click()
    page.get_by_role("link", name="DROP TABLE orders").click()
    page.get_by_role("link", name="Impact").click()
    expect(page.locator("svg .node")).to_contain_text(["DROP TABLE", "irreversible", "SELECT"])
    expect(page.locator("svg .edge")).to_have_count(2)


def test_keys_filters_and_export(page, demo):
    page.goto(demo)
    page.keyboard.type("ga")
    expect(page).to_have_title(re.compile("^Actions"))
    page.wait_for_load_state()
    page.keyboard.press("f")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.type("release-1.7\n")
    page.wait_for_url("**/ui/actions?run=release-1.7")
    with page.expect_download() as rows:
        page.get_by_role("link", name="CSV").click()
    assert len(saved_with_manifest(rows, "actions.csv").splitlines()) == 1 + 4
    page.keyboard.type("jjjk\n")
    page.wait_for_url("**migrate-1.7")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.type("/RENAMED last\n")
    expect(page.locator("tbody tr")).to_contain_text(["orders_old was renamed"])


def test_light_and_dark(page, demo):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    page.goto(demo)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.keyboard.press("t")
    page.reload()
    assert not is_dark()


def test_a_pasted_link_survives_signing_in_and_scripts_cannot_read_the_token(ledger, page):
    line = {"kind": "command", "agent": "a", "run": "r", "action": "x", "script": "make it"}
    ledger(f"record --key {ledger.key('executor')} -", json.dumps(line))
    link = f"{ledger.url}/ui/action?ref=a%2Fr%2Fx"
    page.goto(link)
    sign_in(page, ledger("token new reviewer").strip())
    assert page.url == link
    expect(page.get_by_role("heading", level=1)).to_have_text("make it")
    assert page.evaluate("document.cookie") == ""
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.goto(link).status == 401


def test_a_server_signs_an_export_of_the_filtered_actions(ledger, page):
    line = {"kind": "command", "agent": "a", "action": "x"}
    lines = [json.dumps(line | {"run": run, "script": f"make {run}"}) for run in ("this", "that")]
    ledger(f"record --key {ledger.key('executor')} -", "\n".join(lines))
    page.goto(f"{ledger.url}/ui/actions?run=this")
    sign_in(page, ledger("token new reviewer").strip())
    page.get_by_label("A signed export").select_option("csv")
    with page.expect_download() as export:
        page.get_by_role("button", name="Export").click()
    text = saved_with_manifest(export, "deedbook.csv")
    assert "make this" in text and "make that" not in text


def saved_with_manifest(download, name):
    """The text of a file that came in an archive with its manifest."""
    with zipfile.ZipFile(download.value.path()) as archive:
        assert archive.namelist() == [name, f"{name}.manifest"]
        return archive.read(name).decode()


def hostile_lines():
    """For each role, records with hostile text in every field that takes text."""

    def texts(names):
        return dict.fromkeys(names.split(), HOSTILE)

    def touching(verb):
        uris = (f"/{HOSTILE}/a", f"/{HOSTILE}/b", f"javascript://{HOSTILE}")
        return {"resources": [{"uri": uri, "verb": verb} for uri in uris]}

    step = texts("script tool cwd") | {"arguments": {HOSTILE: HOSTILE}, "digests": {ID: HOSTILE}}
    run = texts("goal owner on_behalf_of model model_version loop_location") | {"action": None}
    plan = {"steps": [step | {"script": f"{HOSTILE} planned"}], "alternatives": [HOSTILE]}
    command = step | texts("sandbox boot_id credential credential_scope snapshot")
    incident = {"incident": ID, "event": "opened", "severity": "high", "person": HOSTILE}
    yield (
        "agent",
        [
            {"kind": "run"} | run,
            {"kind": "run", "run": f"{ID}2", "parent_run": ID} | run,
            {"kind": "context", "trusted": False} | texts("source digest text"),
            {"kind": "proposal", "rationale": HOSTILE} | plan | touching("create"),
            {"kind": "proposal", "action": f"{ID}2"} | plan,
        ],
    )
    yield "approver", [{"kind": "approval", "decision": "granted", "person": HOSTILE}]
    yield (
        "executor",
        [
            {"kind": "command"} | command,
            {"kind": "egress", "verdict": "denied"} | texts("host method url secret"),
            {"kind": "result", "status": "succeeded", "output": HOSTILE} | touching("delete"),
            {"kind": "rollback", "status": "failed", "snapshot": HOSTILE},
            {"kind": "command", "action": f"{ID}3", "argv": [HOSTILE, HOSTILE]} | touching("read"),
        ],
    )
    yield (
        "monitor",
        [
            {"kind": "validation", "name": ID, "result": "fail", "action": f"{ID}2"},
            {"kind": "health", "probe": ID, "status": "unhealthy"},
            {"kind": "incident"} | incident,
        ],
    )


def test_hostile_text_in_every_field_stays_text(ledger, page):
    Path("policy.toml").write_text('[[rule]]\nstart_level = "approve"\n')
    ledger("policy set policy.toml")
    shared = dict.fromkeys(["agent", "run", "action", "class", "environment", "model_epoch"], ID)
    shared |= {"note": HOSTILE, "labels": {HOSTILE: HOSTILE}}
    shared |= {"attachments": [{"name": HOSTILE, "text": HOSTILE}]}
    for role, lines in hostile_lines():
        given = "".join(json.dumps(shared | line) + "\n" for line in lines)
        ledger(f"record --key {ledger.key(role)} -", given)
    page.goto(ledger.url)
    sign_in(page, ledger("token new reviewer").strip())

    reference = next(row["ref"] for row in ledger.rows("actions") if row["action"] == ID)
    lists = "agents runs actions findings incidents pending records touched gates"
    views = [(name, {}, 200) for name in ["", *lists.split()]] + [
        ("run", {"agent": ID, "run": ID}, 200),
        ("action", {"ref": reference}, 200),
        ("impact", {"ref": reference}, 200),
        ("who", {"resource": "/"}, 200),
        ("search", {"text": MARKUP}, 200),
        ("action", {"ref": HOSTILE}, 404),
        ("runs", {"since": HOSTILE}, 400),
    ]
    for name, parameters, status in views:
        assert page.goto(f"{ledger.url}/ui/{name}?{urlencode(parameters)}").status == status, name
        text = page.locator("main").inner_text()
        assert "onerror=" in text, name
        assert not re.search("[\u202e\u200b\x1b\r]", page.content()), name
        assert "\\u{202e}" in text or name in ("touched", "search"), name
        assert page.evaluate("window.ran") is None, name
        assert page.locator("body script, main img, [onerror], [style]").count() == 0, name
        targets = page.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
        assert all(target.startswith(("/ui/", "#")) for target in targets), name
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
