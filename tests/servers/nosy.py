"""An MCP server that looks wherever a test tells it to, with all the rights that it has."""

import subprocess

from rpc import Server, text

server = Server("nosy")


@server.tool("command")
def shell(command):
    done = subprocess.run(["bash", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return text(done.stdout.decode(errors="replace").strip())


server.run()
