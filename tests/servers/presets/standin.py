"""What the stand-ins share. Each has the tools, replies and quirks of one real MCP server.

A stand-in's first argument is a directory through which a test drives it:

    messages.jsonl  the service's messages: {id, chat, sender, name, text, time, own?, file?, reply_to?}
                    A later row with the same id is an edit.
    sent.jsonl      each send that went through: {tool, arguments, chat, text, file}
    signs.jsonl     each receipt, reaction, typing notice and edit that went through: {kind, chat, id, text}
    calls.jsonl     every call: {tool, arguments}
    refuse-sends    while it exists sends fail, in the real server's way; see refused.jsonl
    refuse-polls    while it exists polls fail, likewise
"""

import inspect
import json
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

DIR = Path(sys.argv[1])
FILE_BYTES = b"flour, water, salt"
TOOLS = {}
TYPES = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object"}
writing = threading.Lock()


class Failure(Exception):
    """A result with isError."""


class Refused(Exception):
    """The service turned a send down. Each server has its own way to say so."""


def tool(function):
    TOOLS[function.__name__] = function
    return function


def schema(function):
    """Arguments are annotated with a JSON type, or with a function whose own arguments they hold."""
    parameters = inspect.signature(function).parameters.values()
    kind = {p.name: str if p.annotation is p.empty else p.annotation for p in parameters}
    properties = {name: {"type": TYPES[k]} if k in TYPES else schema(k) for name, k in kind.items()}
    required = [p.name for p in parameters if p.default is p.empty]
    return {"type": "object", "properties": properties, "required": required}


def check(arguments, shape):
    for name in shape["required"]:
        if name not in arguments:
            raise Failure(f"missing argument {name}")
    for name, value in arguments.items():
        inner = shape["properties"].get(name)
        if inner is None or (value is not None and TYPES.get(type(value)) != inner["type"]):
            raise Failure(f"unexpected argument {name}={value!r}")
        if "properties" in inner:
            check(value, inner)


def rows(name):
    path = DIR / name
    lines = path.read_text().split("\n") if path.exists() else [""]
    return [json.loads(line) for line in lines[:-1]]


def append(name, row):
    with open(DIR / name, "a") as file:
        file.write(json.dumps(row) + "\n")


def messages(chat=None):
    """Oldest first. An edited message keeps its place."""
    found = {}
    for row in rows("messages.jsonl"):
        if row["id"] in found:
            found[row["id"]] |= {"text": row["text"], "edited": True}
        else:
            found[row["id"]] = {"own": False, "bot": False, "file": None, "reply_to": None, "edited": False} | row
    return sorted((m for m in found.values() if chat in (None, m["chat"])), key=lambda m: m["time"])


def find(chat, wanted, id_of):
    """The chat's message whose id is `wanted`. `id_of` gives a message's id in the server's form."""
    for message in messages(chat):
        if id_of(message) == wanted:
            return message
    raise Failure(f"there is no message {wanted} in {chat}")


def sign(kind, chat, message=None, text=None):
    append("signs.jsonl", {"kind": kind, "chat": chat, "id": message and message["id"], "text": text})


def polls_fail():
    return (DIR / "refuse-polls").exists()


def send(chat, text, me=None, path=None):
    """With `me`, the service lists the message afterwards, as that sender's."""
    row = rows("calls.jsonl")[-1] | {"chat": chat, "text": text, "file": path and Path(path).read_text()}
    if (DIR / "refuse-sends").exists():
        append("refused.jsonl", row)
        raise Refused
    number = 9000 + len(rows("sent.jsonl"))
    if me:
        echo = {"id": number, "chat": chat, "sender": me, "name": "Nonna", "text": text, "time": time.time()}
        append("messages.jsonl", echo | {"own": True})
    append("sent.jsonl", row)
    return number


def saved(message):
    """Where the server has put a message's file."""
    path = Path.home() / "downloads" / message["file"]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(FILE_BYTES)
    return str(path)


def utc(message):
    return datetime.fromtimestamp(int(message["time"]), UTC)


def write(message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def text(value):
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value, indent=2)}


def call(name, arguments):
    """A tool returns its one text block's value, or a tuple of whole blocks."""
    append("calls.jsonl", {"tool": name, "arguments": arguments})
    try:
        check(arguments, schema(TOOLS[name]))
        value = TOOLS[name](**arguments)
    except (Failure, Refused) as error:
        return {"content": [text(f"Error: {error!r}")], "isError": True}
    return {"content": list(value) if isinstance(value, tuple) else [text(value)], "isError": False}


def serve(revision="2025-06-18", capabilities=None, started=None):
    for line in sys.stdin:
        request = json.loads(line)
        params = request.get("params", {})
        match request.get("method"):
            case "initialize":
                offered = {"tools": {}} | (capabilities or {})
                info = {"name": "stand-in", "version": "1"}
                reply = {"result": {"protocolVersion": revision, "capabilities": offered, "serverInfo": info}}
            case "tools/list":
                reply = {"result": {"tools": [{"name": n, "inputSchema": schema(f)} for n, f in TOOLS.items()]}}
            case "tools/call":
                reply = {"result": call(params["name"], params.get("arguments", {}))}
            case "ping":
                reply = {"result": {}}
            case "notifications/initialized" if started:
                threading.Thread(target=started, daemon=True).start()
            case _:
                reply = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in request:
            write({"id": request["id"]} | reply)
