"""A strict OAuth provider and the MCP server that it protects, over TLS on loopback.

It makes ca.pem and its certificate in the working directory, and logs to oauth.jsonl there. A second port speaks
plain HTTP, where a POST to /control changes the settings, or allows a login as a person would.
"""

import base64
import hashlib
import json
import secrets
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

PORT, CONTROL_PORT = int(sys.argv[1]), int(sys.argv[2])
BASE = f"https://localhost:{PORT}"
# Without a final slash, which a URL parser would add.
RESOURCE = BASE

lock = threading.Lock()
settings = {"lifetime": 3600, "down": False, "metadata": {}}
clients = {"by-hand": {"secret": "made-up client secret"}}
codes, access_tokens, refresh_tokens = {}, {}, {}


def log(event, **details):
    with open("oauth.jsonl", "a") as file:
        print(json.dumps({"event": event, **details}), file=file)


def metadata():
    return {
        "issuer": BASE,
        **{f"{name}_endpoint": f"{BASE}/{name}" for name in ["authorization", "token", "registration", "revocation"]},
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
        "authorization_response_iss_parameter_supported": True,
        **settings["metadata"],
    }


def authorize(query):
    """The address to which the browser is sent."""
    client = clients[query["client_id"]]
    assert query["redirect_uri"] in client.get("redirect_uris", [query["redirect_uri"]])
    assert (query["resource"], query["code_challenge_method"]) == (RESOURCE, "S256")
    code = secrets.token_hex(16)
    codes[code] = {**query, "account": f"account-{len(codes) + 1}", "alive": True}
    return query["redirect_uri"] + "?" + urlencode({"code": code, "state": query["state"], "iss": BASE})


def token(form, client_id):
    assert form["resource"] == RESOURCE
    if form["grant_type"] == "authorization_code":
        grant = codes[form["code"]]
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        assert grant.pop("code_challenge") == challenge.decode().rstrip("=")
        assert form["redirect_uri"] == grant["redirect_uri"]
    else:
        grant = refresh_tokens[form["refresh_token"]]
        # A refresh token that is used twice ends the whole login.
        grant["alive"] &= grant["refresh"] == form["refresh_token"]
        time.sleep(0.2)
    assert client_id == grant["client_id"]
    log(form["grant_type"], account=grant["account"], granted=grant["alive"])
    if not grant["alive"]:
        return 400, {"error": "invalid_grant"}
    access, refresh = "access-" + secrets.token_hex(16), "refresh-" + secrets.token_hex(16)
    access_tokens[access] = refresh_tokens[refresh] = grant
    grant["refresh"] = refresh
    lifetime = settings["lifetime"]
    return 200, {"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": lifetime}


def mcp(message, authorization):
    grant = access_tokens.get(authorization.removeprefix("Bearer "))
    if not grant or not grant["alive"]:
        return 401, {}, {"WWW-Authenticate": f'Bearer resource_metadata="{BASE}/resource", scope="read"'}
    if "id" not in message:
        return 202, {}
    result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ["whoami", "write"]]}
    if message["method"] == "initialize":
        server = {"name": "protected", "version": "1"}
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": server}
    elif message["method"] == "tools/call":
        if message["params"]["name"] == "write" and "write" not in grant["scope"].split():
            return 403, {}, {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="write"'}
        log("call")
        text = f"{grant['account']} may {grant['scope']} with {authorization} and {grant['refresh']}"
        result = {"content": [{"type": "text", "text": text}]}
    return 200, {"jsonrpc": "2.0", "id": message["id"], "result": result}


def control(command):
    if command.pop("expire", False):
        access_tokens.clear()
    if command.pop("revoke", False):
        for grant in codes.values():
            grant["alive"] = False
    settings.update(command)
    return 200, {"redirect": authorize(query_of(command["allow"])) if "allow" in command else None}


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


class Handler(BaseHTTPRequestHandler):
    def client_id(self, form):
        if "Authorization" not in self.headers:
            assert "secret" not in clients[form["client_id"]]
            return form["client_id"]
        pair = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        [(client_id, secret)] = parse_qsl(pair.replace(":", "="))
        assert clients[client_id]["secret"] == secret
        return client_id

    def route(self, body):
        form = dict(parse_qsl(body))
        match self.command, urlsplit(self.path).path:
            case "POST", "/control":
                return control(json.loads(body))
            case "GET", "/resource":
                return 200, {"resource": RESOURCE, "authorization_servers": [BASE]}
            case "GET", "/.well-known/oauth-authorization-server":
                return 200, metadata()
            case "GET", "/authorization":
                return 302, {}, {"Location": authorize(query_of(self.path))}
            case "POST", "/registration":
                client_id = secrets.token_hex(8)
                clients[client_id] = json.loads(body)
                return 201, {**clients[client_id], "client_id": client_id}
            case "POST", "/token":
                return (503, {}) if settings["down"] else token(form, self.client_id(form))
            case "POST", "/revocation":
                grant = refresh_tokens[form["token"]]
                assert self.client_id(form) == grant["client_id"]
                grant["alive"] = False
                log("revocation", account=grant["account"])
                return 200, {}
            case "POST", "/mcp" | "/moved" as path:
                if path == "/moved" and "Authorization" in self.headers:
                    log("token at another url")
                return mcp(json.loads(body), self.headers.get("Authorization", ""))
        return 405, {}

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        with lock:
            status, content, *headers = self.route(body)
        data = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


def make_certificate(name, subject, *options):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    subprocess.run([*new.split(), *files, "-subj", subject, *options], check=True, capture_output=True)


make_certificate("ca", "/CN=Test CA")
extensions = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
make_certificate("server", "/CN=localhost", "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem", "server.key")
server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
ThreadingHTTPServer(("127.0.0.1", CONTROL_PORT), Handler).serve_forever()
