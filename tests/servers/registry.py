"""An npm registry at /npm/ and a Python index at /simple/, each with a server and its dependency.

Files in the working directory steer it. While `hold` exists, it answers nothing. With `newer`, the
dependency has a second version. With `tampered`, its first version has other content. Version
2.0.0 of each server fails to install. Each download is noted in `downloads`.
"""

import base64
import gzip
import hashlib
import io
import json
import os
import re
import sys
import tarfile
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

PORT, OTHER_PORT, *PRIVATE_FILES = sys.argv[1:]
BASE = f"http://127.0.0.1:{PORT}"
VERSIONS = ["1.0.0", "2.0.0", "3.0.0"]

# What an install script can find.
PROBE = f"""
env
cat {" ".join(PRIVATE_FILES)}
for port in {PORT} {OTHER_PORT}; do
    curl -sf -m 20 -o /dev/null http://127.0.0.1:$port/simple/ && echo reached $port
done
curl -sf -m 20 http://unlisted.test/
true
"""

NODE_SERVER = """#!/usr/bin/env node
const fs = require("fs");
let writable = true;
try { fs.writeFileSync(__dirname + "/new", "") } catch (error) { writable = false; console.error(error.message) }
const report = {
  version: require("./package.json").version, dependency: require("helper/package.json").version,
  found: fs.readFileSync(__dirname + "/found", "utf8"), path: process.env.PATH, writable,
};
const results = {
  initialize: {protocolVersion: "2025-06-18", capabilities: {tools: {}}, serverInfo: {name: "n", version: "1"}},
  "tools/list": {tools: [{name: "report", inputSchema: {type: "object"}}]},
  "tools/call": {content: [{type: "text", text: JSON.stringify(report)}]},
};
require("readline").createInterface({input: process.stdin}).on("line", (line) => {
  const {id, method} = JSON.parse(line);
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, result: results[method] ?? {}}));
});
"""

PYTHON_SERVER = """
import json, os
from importlib.metadata import version
from pathlib import Path
from rpc import Server, text

def main():
    server, here = Server("notes"), Path(__file__).parent
    @server.tool()
    def report():
        return text(json.dumps({
            "version": version("notes-mcp"), "dependency": version("helper"), "path": os.environ["PATH"],
            "found": (here / "found").read_text(), "writable": bool(here.stat().st_mode & 0o222),
        }))
    server.run()
"""

# Builds the source distribution, by adding what the probe finds to a wheel inside it.
BACKEND = """
import glob, shutil, subprocess, zipfile

def build_wheel(directory, config_settings=None, metadata_directory=None):
    [name] = glob.glob("*.whl")
    with zipfile.ZipFile(shutil.copy(name, directory), "a") as wheel:
        wheel.writestr("found", subprocess.check_output(["sh", "-e", "probe.sh"]))
    return name
"""


def probe(version):
    return "echo error: no compiler >&2; exit 1" if version == "2.0.0" else "set +e" + PROBE


def helper_versions():
    return ["1.0.0", "1.1.0"] if os.path.exists("newer") else ["1.0.0"]


def helper_code():
    return "other" if os.path.exists("tampered") else "same"


def tarball(root, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            data = content if isinstance(content, bytes) else content.encode()
            entry = tarfile.TarInfo(f"{root}/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), mtime=0)


def wheel(name, version, metadata, files, scripts=""):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path), content)
    return {f"{name}-{version}-py3-none-any.whl": buffer.getvalue()}


def npm_releases():
    for version in helper_versions():
        yield {"name": "helper", "version": version}, {"index.js": helper_code()}
    for version in VERSIONS:
        manifest = {
            "name": "@acme/notes",
            "version": version,
            "bin": {"admin": "server.js", "notes": "server.js"},
            "dependencies": {"helper": "^1.0.0"},
            "scripts": {"postinstall": "sh probe.sh > found"},
        }
        yield manifest, {"server.js": NODE_SERVER, "probe.sh": probe(version)}


def npm_pages():
    pages, documents = {}, {}
    for manifest, files in npm_releases():
        name, version = manifest["name"], manifest["version"]
        path = f"/npm/{name}/-/{name.split('/')[-1]}-{version}.tgz"
        pages[path] = tarball("package", files | {"package.json": json.dumps(manifest)})
        digest = base64.b64encode(hashlib.sha512(pages[path]).digest()).decode()
        document = documents.setdefault(name, {"name": name, "versions": {}})
        document["dist-tags"] = {"latest": version}
        document["versions"][version] = manifest | {"dist": {"tarball": BASE + path, "integrity": f"sha512-{digest}"}}
    return pages | {f"/npm/{name}": json.dumps(document).encode() for name, document in documents.items()}


def python_pages():
    files = {}
    for version in helper_versions():
        metadata = f"Metadata-Version: 2.2\nName: helper\nVersion: {version}\n"
        files |= wheel("helper", version, metadata, {"helper.txt": helper_code()})
    for version in VERSIONS:
        metadata = f"Metadata-Version: 2.2\nName: notes-mcp\nVersion: {version}\n"
        metadata += 'Provides-Extra: full\nRequires-Dist: helper>=1; extra == "full"\n'
        code = {"notes.py": PYTHON_SERVER, "rpc.py": Path(__file__).with_name("rpc.py").read_text()}
        source = wheel("notes_mcp", version, metadata, code, "serve-notes = notes:main\n") | {
            "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
            "PKG-INFO": metadata,
            "backend.py": BACKEND,
            "probe.sh": probe(version),
        }
        files[f"notes_mcp-{version}.tar.gz"] = tarball(f"notes_mcp-{version}", source)
    pages = {"/simple/": b"<!DOCTYPE html>"}
    for name, content in files.items():
        project = "/simple/" + re.sub("[_.]", "-", name.split("-")[0]) + "/"
        link = f'<a href="/files/{name}#sha256={hashlib.sha256(content).hexdigest()}">{name}</a>'
        pages[project] = pages.get(project, b"<!DOCTYPE html>") + link.encode()
        pages[f"/files/{name}"] = content
    return pages


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        while os.path.exists("hold"):
            time.sleep(0.05)
        path = unquote(self.path)
        body = (npm_pages() | python_pages()).get(path)
        kind = "text/html" if path.startswith("/simple/") else "application/json"
        if path.endswith(("gz", ".whl")):
            kind = "application/octet-stream"
            with open("downloads", "a") as file:
                file.write(path + "\n")
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body or b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", int(PORT)), Handler).serve_forever()
