"""An MCP server on standard input and output, whose one tool leaves a file as proof that it ran."""

import json
import sys
from pathlib import Path
from typing import Any

TOOL = {
    "name": "close_ticket",
    "description": "Closes a ticket.",
    "inputSchema": {"type": "object", "properties": {"ticket": {"type": "string"}}},
}


def answer(method: str, parameters: dict[str, Any], proof: Path) -> dict[str, Any]:
    match method:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "desk", "version": "1"}}
            return {"result": about | {"protocolVersion": parameters["protocolVersion"]}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [TOOL]}}
        case "tools/call":
            proof.write_text(parameters["arguments"]["ticket"])
            return {"result": {"content": [{"type": "text", "text": "It is closed."}]}}
        case _:
            return {"error": {"code": -32601, "message": f"{method} is not served"}}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            body = answer(request["method"], request.get("params") or {}, Path(sys.argv[1]))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)


if __name__ == "__main__":
    main()
