"""A model on loopback that follows plays."""

import contextlib
import json
import threading
from collections.abc import Iterable, Iterator, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import model_apis
from model_apis import Json
from play import Play, Response


class ScriptedModel(ThreadingHTTPServer):
    """Answers a request from the first play whose prompt it holds.

    A parent's conversation also holds its subagent's prompt, so the parent's play comes first.
    """

    def __init__(self, plays: Sequence[Play]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._plays = plays
        #: By prompt, the request that got the closing message. It has all the tools' answers.
        self.last_requests: dict[str, str] = {}

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        thread = threading.Thread(target=self.serve_forever)
        thread.start()
        try:
            yield
        finally:
            self.shutdown()
            thread.join()
            self.server_close()

    def response_to(self, request: str, *, offers_tools: bool) -> Response:
        play = next((play for play in self._plays if play.prompt in request), None)
        # An agent also asks for such things as a title.
        if play is None or not offers_tools:
            return Response("An aside")
        response = play.response_to(request)
        if not response.calls:
            self.last_requests[play.prompt] = request
        return response


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        written = self.rfile.read(int(self.headers["content-length"])).decode()
        request = json.loads(written)
        route = self.path.partition("?")[0]
        # Codex may list its tools among the input.
        offers_tools = bool(request.get("tools")) or route.endswith("/responses")
        response = self.server.response_to(written, offers_tools=offers_tools)
        if route.endswith("/messages"):
            message = model_apis.anthropic_message(request["model"], response)
            if request.get("stream"):
                self._stream(model_apis.anthropic_events(message))
            else:
                self._send("application/json", json.dumps(message))
        elif route.endswith("/responses"):
            self._stream(model_apis.openai_events(response))
        elif route.endswith("/chat/completions"):
            self._stream([model_apis.chat_chunk(request["model"], response)])
        elif route.endswith(":streamGenerateContent"):
            self._stream([model_apis.gemini_content(response)])
        elif route.endswith(":generateContent"):
            self._send("application/json", json.dumps(model_apis.gemini_content(response)))
        else:
            self.send_error(404)

    def _stream(self, events: Iterable[Json]) -> None:
        lines = []
        for event in events:
            if "type" in event:
                lines.append(f"event: {event['type']}\n")
            lines.append(f"data: {json.dumps(event)}\n\n")
        self._send("text/event-stream", "".join(lines))

    def _send(self, media_type: str, body: str) -> None:
        self.send_response(200)
        self.send_header("content-type", media_type)
        self.send_header("content-length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())
