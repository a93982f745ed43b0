"""The chat service of the fault run. It lists messages by their own time, so a late one is not on top.

messages.jsonl  what has been said, by the test and by the assistant ("me")
refused.jsonl   each post that was refused for good, because of a word that starts with "banned"
effects.jsonl   each call of `pay`
fail            while it exists, every post fails
hang            while it exists, nothing is answered
../clock        how many seconds the test's clock is ahead
"""

import bisect
import collections
import itertools
import json
import os
import threading
import time
from pathlib import Path

from rpc import Server, append, text

PAGE = 50

server = Server("chat")
rooms = collections.defaultdict(list)
arrivals = itertools.count()
reading = threading.Lock()
source = open("messages.jsonl")  # noqa: SIM115


def place(message):
    return message["place"]


def read_new_lines():
    while True:
        at, line = source.tell(), source.readline()
        if not line.endswith("\n"):
            source.seek(at)
            return
        message = json.loads(line)
        message["place"] = [message["ms"], next(arrivals)]
        bisect.insort(rooms[message["room"]], message, key=place)


@server.tool("room", "before")
def read(room, before=None):
    with reading:
        read_new_lines()
        messages = rooms[room]
        end = bisect.bisect_left(messages, before, key=place) if before else len(messages)
        page = messages[max(end - PAGE, 0) : end][::-1]
    return text(json.dumps({"events": page, "next": place(page[-1]) if end > PAGE else None}))


@server.tool("room", "body", "thread")
def post(room, body, thread=None):
    if os.path.exists("fail"):
        return text(json.dumps({"success": False, "error": "the service is down"}))
    if any(word.startswith("banned") for word in body.split()):
        append("refused.jsonl", {"room": room, "body": body})
        return text(json.dumps({"success": False, "error": "this content is not allowed"}))
    now = time.time() + float(Path("../clock").read_text())
    message = {"id": f"own-{time.time_ns()}", "room": room, "sender": "me", "body": body, "ms": int(now * 1000)}
    # One write is both the post and its record, so that a kill cannot part them.
    append("messages.jsonl", message)
    return text(json.dumps({"success": True}))


@server.tool("room", "label")
def pay(room, label):
    append("effects.jsonl", {"room": room, "label": label})
    return text(f"paid {label}")


server.run()
