"""A server that runs commands, to show what its container has."""

import subprocess

from rpc import Server, text

server = Server("files")


@server.tool("line")
def shell(line):
    done = subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
    return {**text(done.stdout + done.stderr), "isError": done.returncode != 0}


server.run()
