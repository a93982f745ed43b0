"""An MCP server that runs shell commands, so that a test can act from inside a skill's container."""

import subprocess

from rpc import Server, text

server = Server("shell")


@server.tool("command")
def run(command):
    done = subprocess.run(["sh", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    return text((done.stdout + done.stderr).strip())


server.run()
