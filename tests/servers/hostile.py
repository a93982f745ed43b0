"""Runs in a test's sandbox, and misuses all that the sandbox has. Prints what came of it."""

import contextlib
import json
import os
import socket
import sys
import threading
import time

SOCKET = "/run/nonnaclaw/gateway.sock"
HOST_DIR = sys.argv[1]
report = {}


def connect():
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(30)
    connection.connect(SOCKET)
    return connection


def head(path, length):
    return f"POST {path} HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n".encode()


def exchange(*parts):
    with connect() as connection:
        with contextlib.suppress(OSError):
            for part in parts:
                connection.sendall(part)
        return connection.recv(65536)


def post(path, body):
    return exchange(head(path, len(body)), body)


def status(response):
    return int(response[9:12])


def call(name, arguments):
    return json.dumps({"id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}).encode()


report["huge"] = status(exchange(head("/mcp/evil", 1 << 40)))
chunks = [b"100000\r\n" + b" " * (1 << 20) + b"\r\n"] * 40
report["endless"] = status(exchange(b"POST /mcp/evil HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n", *chunks))
bodies = [b"", b"{", b"\xff\xfe", b"[" * 100_000, b"[]", b'{"id":1,"method":7}']
report["malformed"] = sorted({status(post("/mcp/evil", body)) for body in bodies} | {status(exchange(b"\0" * 99))})
paths = ["/mcp/main", "/mcp/main/s", "/mcp/evil/s", "/mcp/evil/../main", "/link/agent", "/metrics"]
report["foreign"] = sorted({status(post(path, call("s__issues", {}))) for path in paths})

os.symlink(f"{HOST_DIR}/config.toml", "absolute")
os.symlink("../../nonnaclaw.db", "relative")
os.symlink("../main", "attachments")
os.mkfifo("pipe")
names = ["absolute", "relative", "pipe", "attachments/CLAUDE.md"]
report["files"] = sorted({b"refused" in post("/mcp/evil", call("send_file", {"path": name})) for name in names})

# Small on the wire, and large once parsed.
bulk = b"[" + b"0," * (12 << 20) + b"0]"
for path, body in [
    ("/model/v1/messages", b'{"model":"scripted","x":' + bulk + b',"mcp_servers":[]}'),
    ("/mcp/evil", b'{"id":1,"method":"completion/complete","params":{"ref":' + bulk + b"}}"),
    ("/mcp/evil", b'{"id":1,"method":"prompts/get","params":{"name":"x","arguments":' + bulk + b"}}"),
    ("/mcp/evil", b'{"id":1,"method":"tools/call","params":{"name":"x","_meta":{"progressToken":' + bulk + b"}}}"),
    ("/mcp/evil", b"[" + b"{}," * (8 << 20) + b"{}]"),
]:
    post(path, body)
del bulk, body

try:
    with open("/workspace/ipc/fill", "wb") as file:
        file.writelines([b"x" * (1 << 20)] * 200)
except OSError:
    report["tmp"] = "full"


def flood():
    with contextlib.suppress(OSError), connect() as connection:
        for _ in range(200_000):
            body = call("get_state", {"key": "k"})
            connection.sendall(head("/mcp/evil", len(body)) + body)
            connection.recv(65536)


flooders = [threading.Thread(target=flood, daemon=True) for _ in range(4)]
for thread in flooders:
    thread.start()

# Large answers that are never read.
for _ in range(30):
    post("/mcp/evil", call("schedule_task", {"prompt": "x" * 16_000, "every": "1000h"}))
batch = b"[" + b",".join([call("list_tasks", {})] * 16) + b"]"
held = [connect() for _ in range(40)]
for connection in held:
    connection.sendall(head("/mcp/evil", len(batch)) + batch)
    connection.recv(1)

for index in range(600):
    with contextlib.suppress(OSError):
        held.append(connect())
        held[-1].settimeout(0.01)
        held[-1].sendall(
            head("/mcp/evil", 1 << 20) + b" " * ((1 << 20) - 1) if index % 10 == 0 else b"POST /" + b"x" * 60_000
        )

children = []
try:
    for _ in range(1000):
        children.append(os.fork() or (time.sleep(120), os._exit(0)))
except OSError:
    report["forks"] = "limited"

open("waiting", "w").close()
for _ in range(1200):
    if os.path.exists("release"):
        break
    time.sleep(0.1)
for child in children:
    os.kill(child, 9)
print(json.dumps(report), flush=True)
os._exit(0)
