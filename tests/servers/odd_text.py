"""A server that cuts an emoji in two wherever it can, on stdio or, given a port, over HTTP."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rpc import Server, text

# Half an emoji as a JSON escape, and then a mark that `encode` turns into half of its UTF-8.
CUT = "cut \ud83d and HALF"

server = Server("odd")


def encode(line):
    return line.encode().replace(b"HALF", "😀".encode()[:2])


def cut():
    return text(CUT)


cut.__doc__ = CUT
server.tool()(cut)


@server.tool("body")
def echo(body):
    return text(body)


def answer(message):
    params = message.get("params") or {}
    if params.get("arguments") == {"body": "fail"}:
        outcome = {"error": {"code": -32000, "message": CUT}}
    else:
        outcome = {"result": server.result(message["method"], params)}
    return encode(json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        streams = self.path == "/events"
        self.send_response(200 if "id" in message else 202)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        if "id" in message:
            self.wfile.write(b"data: %s\n\n" % answer(message) if streams else answer(message))


if len(sys.argv) > 1:
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        sys.stdout.buffer.write(answer(message) + b"\n")
        sys.stdout.buffer.flush()
