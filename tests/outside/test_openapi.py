"""The OpenAPI document is valid, and real answers match it."""

import json
import os
import subprocess
import urllib.request

from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

PARAMETERS = {
    "why": "ref=migrate-1.7",
    "plan": "ref=migrate-1.7",
    "impact": "ref=migrate-1.7",
    "diff": "ref=migrate-1.7",
    "who": "resource=k8s://prod",
    "search": "text=orders",
    "report": "run=release-1.7",
    "gate/check": "agent=deployer&class=deploy&environment=prod",
}


def test_the_demos_answers_match_the_document(tmp_path):
    binary = os.environ["DEEDBOOK"]
    env = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}

    def run(*words):
        return subprocess.run([binary, *words], env=env, check=True, capture_output=True).stdout

    env["DEEDBOOK_DIR"] = json.loads(run("demo", "--json"))["dir"]
    run("freeze", "--environment", "dev")
    run("incident", "open", "migrate-1.7")
    token = run("token", "new", "reader").decode().strip()
    serve = [binary, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.addheaders = [("Authorization", f"Bearer {token}")]
            document = json.load(opener.open(f"{url}/v1/openapi.json"))
            validate(document)
            with_rows = 0
            for path, item in document["paths"].items():
                content = item["get"]["responses"]["200"]["content"] if "get" in item else {}
                if "application/json" in content:
                    answer = json.load(opener.open(f"{url}{path}?{PARAMETERS.get(path[4:], '')}"))
                    schema = content["application/json"]["schema"]
                    Draft202012Validator({**schema, **document}).validate(answer)
                    with_rows += bool(answer.get("rows"))
            assert with_rows >= 22

            plan = document["paths"]["/v1/erasures/plan"]["post"]
            request = {"selector": {"run": {"run": "release-1.7"}}}
            answer = json.load(opener.open(f"{url}/v1/erasures/plan", json.dumps(request).encode()))
            assert answer["records"] > 0
            for body, value in [(plan["requestBody"], request), (plan["responses"]["200"], answer)]:
                schema = body["content"]["application/json"]["schema"]
                Draft202012Validator({**schema, **document}).validate(value)
        finally:
            server.terminate()
