"""The client of the conformance suite's auth scenarios: it calls a tool, and logs in whenever nonnaclaw says so."""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request

MAX_LOGINS = 3

binary, url = sys.argv[1:]
scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
if not scenario.startswith("auth/"):
    sys.exit()
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
config = f"""
daemon.state_dir = 'state'
groups.main.scopes = ['all']
scopes.all = {{ skill = 'remote', tools = ['*'] }}
[skills.remote]
url = '{url}'
"""
if scenario == "auth/basic-cimd":
    config += "oauth.client_id = 'https://conformance-test.local/client-metadata.json'\n"
elif "client_secret" in context:
    config += f"oauth = {{ client_id = '{context['client_id']}', client_secret.env = 'SECRET' }}\n"

options = {"text": True, "stdout": subprocess.PIPE}


def call_tool():
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "test-tool", "arguments": {}}}
    connect = [binary, "connect", "main", "all"]
    return subprocess.run(connect, input=json.dumps(call) + "\n", check=True, **options).stdout


def log_in():
    command = [binary, "skill", "login", "remote", "--port", "0"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as login:
        try:
            if link := login.stdout.readline():
                urllib.request.urlopen(link.strip()).close()
        except OSError:
            login.kill()
    return login.returncode == 0


with tempfile.TemporaryDirectory() as directory:
    with open(f"{directory}/config.toml", "w") as file:
        file.write(config)
    variables = {"HOME": directory, "TMPDIR": directory, "SECRET": context.get("client_secret", "")}
    options.update(cwd=directory, env=variables)
    with subprocess.Popen([binary, "run"], stderr=subprocess.PIPE, **options) as daemon:
        try:
            next(line for line in daemon.stderr if "the server is" in line)
            for _ in range(MAX_LOGINS):
                if "skill login remote" not in call_tool():
                    break
                if not log_in():
                    sys.exit("the login failed")
        finally:
            daemon.terminate()
