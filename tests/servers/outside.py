"""Servers on loopback for a sandbox to reach. It prints their ports, and ends with its input.

It makes its keys and a git repository in the working directory.
"""

import base64
import hashlib
import json
import os
import socketserver
import ssl
import subprocess
import sys
import threading

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
SETUP = """
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt -subj /CN=localhost \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE 2>/dev/null
ssh-keygen -q -t ed25519 -N '' -f ssh.key
git init -q -b trunk repo
git -C repo -c user.name=test -c user.email=test@example.test commit -q --allow-empty -m first
[ "$(id -u)" != 0 ] || mkdir -p /run/sshd
"""


def read_head(client):
    lines = list(iter(lambda: client.rfile.readline().decode().strip(), ""))
    return lines[0], {name.lower(): value for name, value in (line.split(": ", 1) for line in lines[1:])}


def answer(client, body):
    client.wfile.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n{body}".encode())


def greeter(client):
    """Speaks first, and again when the client has closed its side."""
    client.wfile.write(b"hello ")
    client.wfile.write(client.rfile.read())


def web(client):
    line, headers = read_head(client)
    if headers.get("upgrade") != "websocket":
        return answer(client, line)
    digest = hashlib.sha1((headers["sec-websocket-key"] + WEBSOCKET_GUID).encode()).digest()
    head = b"HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\nsec-websocket-accept: "
    client.wfile.write(head + base64.b64encode(digest) + b"\r\n\r\n\x81\x05frame")
    client.rfile.read(1)


def proxy(client):
    """Connects nowhere. It tells what it was asked, in the same packet as its answer."""
    line, headers = read_head(client)
    asked = f"{line} {headers['proxy-authorization']}"
    if line.startswith("CONNECT"):
        client.wfile.write(f"HTTP/1.1 200 OK\r\n\r\n{asked}".encode())
    else:
        answer(client, asked)


def git(client):
    here = os.getcwd()
    options = [f"HostKey={here}/ssh.key", f"AuthorizedKeysFile={here}/ssh.key.pub", "StrictModes=no"]
    options += ["PasswordAuthentication=no", f"ForceCommand=git-upload-pack {here}/repo"]
    command = ["/usr/sbin/sshd", "-i", "-f", "/dev/null", *(f"-o{option}" for option in options)]
    subprocess.run(command, stdin=client.request, stdout=client.request, check=False)


def serve(handle, tls=None):
    handler = type("Handler", (socketserver.StreamRequestHandler,), {"handle": handle})
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]


subprocess.run(["sh", "-ec", SETUP], check=True)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("tls.crt", "tls.key")
ports = {handle.__name__: serve(handle) for handle in (greeter, web, proxy, git)}
print(json.dumps({**ports, "tls": serve(web, context)}), flush=True)
sys.stdin.read()
os._exit(0)
