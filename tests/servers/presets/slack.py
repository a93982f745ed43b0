"""korotovsky/slack-mcp-server 1.3.0: CSV, a limit that is a string, and text in Slack's own markup.

A message's `text` is what Slack stores, and its `file` is one name or a list of names.
"""

import csv
import io
import json
import os
import re
from base64 import b64encode

from standin import FILE_BYTES, Failure, find, messages, polls_fail, send, serve, sign, text, tool, utc

HEADER = (
    "MsgID,UserID,UserName,RealName,Channel,ThreadTs,Text,Time,Permalink,Reactions,BotName,"
    "FileCount,AttachmentIDs,HasMedia,Cursor"
)


def files(m):
    names = [m["file"]] if isinstance(m["file"], str) else m["file"] or []
    return {f"F{m['id']}X{index}": name for index, name in enumerate(names)}


def timestamp(m):
    return f"{int(m['time'])}.{m['id']:04}00"


def timestamp_of(chat, number):
    return timestamp(find(chat, number, lambda m: m["id"]))


def row(m):
    return {
        "MsgID": timestamp(m),
        "UserID": m["sender"],
        "RealName": m["name"],
        "Channel": m["chat"],
        "ThreadTs": m["reply_to"] and timestamp_of(m["chat"], m["reply_to"]),
        "Text": re.sub(r"[ \t]+", " ", re.sub(r"<(https?://[^>|]+)\|([^>]+)>", r"\1 - \2", m["text"])).strip(),
        "Time": f"{utc(m):%Y-%m-%dT%H:%M:%SZ}",
        "BotName": m["name"] if m["bot"] else "",
        "FileCount": len(files(m)),
        "AttachmentIDs": ", ".join(f"{file_id} ({name})" for file_id, name in files(m).items()),
    }


@tool
def conversations_history(channel_id, limit="1d", cursor="", include_activity_messages: bool = False):
    if polls_fail():
        raise Failure("ratelimited")
    start = int(cursor or 0)
    end = start + int(limit)
    found = messages(channel_id)[::-1]
    page = [row(m) for m in found[start:end]]
    if end < len(found):
        page[-1]["Cursor"] = end
    out = io.StringIO()
    writer = csv.DictWriter(out, HEADER.split(","), lineterminator="\n")
    writer.writeheader()
    writer.writerows(page)
    return out.getvalue()


@tool
def conversations_add_message(channel_id, text, thread_ts=None, content_type="text/markdown", blocks=None):
    if blocks:
        [shown] = [block["text"]["text"] for block in json.loads(blocks)]
        if len(shown) > 3000:
            raise Failure("invalid_blocks")
    elif content_type == "text/markdown":
        shown = re.sub(r"<https?://[^>]+>|(?<!\n)\n(?!\n)", "", text)
    else:
        shown = text
    number = send(channel_id, shown, "U0NONNA")
    return f"Successfully posted message to channel {channel_id} (ts={timestamp_of(channel_id, number)})"


def reactions_add(channel_id, timestamp, emoji):
    if not re.fullmatch(r"[a-z0-9_+-]+", emoji.strip(":")):
        raise Failure("invalid_name")
    sign("reaction", channel_id, find(channel_id, timestamp, lambda m: row(m)["MsgID"]), emoji)
    return f"Successfully added :{emoji}: reaction to message {timestamp} in channel {channel_id}"


if os.environ.get("SLACK_MCP_REACTION_TOOL"):
    tool(reactions_add)


@tool
def attachment_get_data(file_id):
    name = next((files(m)[file_id] for m in messages() if file_id in files(m)), None)
    if name is None:
        raise Failure("file_not_found")
    about = {"file_id": file_id, "filename": name, "size": len(FILE_BYTES)}
    encoded = b64encode(FILE_BYTES).decode()
    if name.endswith(".png"):
        return text(about), {"type": "image", "data": encoded, "mimeType": "image/png"}
    if name.endswith(".txt"):
        return about | {"encoding": "none", "content": FILE_BYTES.decode()}
    return about | {"encoding": "base64", "content": encoded}


@tool
def conversations_search_messages(search_query, filter_in_channel=None):
    return [row(m) for m in messages()]


serve()
