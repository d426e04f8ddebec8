"""A chat completions API on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "sk-not-a-real-key"
DREAD_CANDIDATE = {"description": "dread", "look": "black clouds, a dreadful silence"}


def create_completion(content, finish_reason="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return 200, json.dumps({"choices": [{"index": 0, "finish_reason": finish_reason, "message": message}]})


VALID_REPLY = create_completion(json.dumps({"candidates": [DREAD_CANDIDATE]}))


class MockChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if (reply := self.server.replies.pop(0)) is None:
            self.rfile.read()  # block until the client times out
            return
        self.send_response(reply[0])
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(reply[1].encode())


@contextmanager
def run_mock_server(monkeypatch):
    """Point the SDK at a server that sends its `replies` in order, and records its `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MockChatHandler) as server:
        server.requests, server.replies = [], []
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
