"""What the launchers of real servers share.

A launcher prints one line of JSON once its server is up, and stops the server when stdin closes.
"""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, port, **options):
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, **options)
    try:
        deadline = time.monotonic() + 180
        while not listens(port):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command[0]} did not start")
            time.sleep(0.1)
        yield
    finally:
        server.terminate()
        server.wait()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def requests(ready):
    """Announces `ready`, then yields each line of JSON from the test. Answer each with `answer`."""
    answer(ready)
    return map(json.loads, sys.stdin)


def answer(value):
    print(json.dumps(value), flush=True)
