"""An MCP server with a tool for each thing that a bridge or a scope must get right.

Each call of `issues`, `comment` and `nested` is appended to calls.jsonl, as it arrived.
"""

import json
import os
import subprocess
import sys
import time

from rpc import Raw, Server, append, text

server = Server("tools")


def record(**arguments):
    append("calls.jsonl", {"tool": server.request.params["name"], "arguments": arguments, "line": server.request.line})
    return text(json.dumps(arguments))


@server.tool("owner", "repo", "state", "chat")
def issues(**arguments):
    return record(**arguments)


@server.tool("owner", "repo", "number", "body", "cc")
def comment(**arguments):
    return record(**arguments)


@server.tool(params={"type": "object", "properties": {"chat_id": {}, "text": {}}, "required": ["chat_id"]})
def nested(**arguments):
    return record(**arguments)


@server.tool("json")
def raw(json):
    return Raw(json)


@server.tool("size")
def large(size):
    return text("x" * size)


@server.tool()
def environment():
    print("environment:", dict(os.environ), file=sys.stderr, flush=True)
    return text(json.dumps({**os.environ, "pid": os.getpid()}))


@server.tool("seconds", "label")
def slow(seconds, label=""):
    append("started.jsonl", label)
    token = server.request.params.get("_meta", {}).get("progressToken")
    for step in range(2):
        if token:
            server.notify("notifications/progress", {"progressToken": token, "progress": step, "message": label})
        time.sleep(seconds / 2)
    return text(f"done {label}")


@server.tool()
def noisy():
    server.write("a stray line")
    server.write('{"level": "info"}')
    sys.stdout.write("no newline... ")
    return text("heard")


@server.tool()
def spawn():
    return text(str(subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 600"]).pid))


@server.tool()
def crash():
    os._exit(3)


@server.tool()
def grow():
    server.tool("owner")(extra)
    server.notify("notifications/tools/list_changed", {})
    return text("grown")


def extra(**arguments):
    return record(**arguments)


server.tools["issues"][0]["annotations"] = {"readOnlyHint": bool(os.environ.get("READ_ONLY_ISSUES"))}
server.tools["issues"][0]["description"] = os.environ.get("ISSUES_DESCRIPTION", "Lists issues")
server.methods.update(
    {
        "notifications/cancelled": lambda params: append("cancelled.jsonl", params),
        "resources/list": lambda _: {"resources": [{"uri": u, "name": u} for u in ["doc://open/a", "doc://shut/b"]]},
        "resources/read": lambda params: {"contents": [{"uri": params["uri"], "text": "content"}]},
        "prompts/list": lambda _: {"prompts": [{"name": "review", "arguments": [{"name": "owner"}]}, {"name": "shut"}]},
        "prompts/get": lambda params: {"description": json.dumps(params["arguments"]), "messages": []},
    }
)
server.run()
