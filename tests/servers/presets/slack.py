"""korotovsky/slack-mcp-server: CSV, a limit that is a string, and text with its punctuation stripped."""

import csv
import io
import re

from standin import FILE_BYTES, Failure, messages, polls_fail, send, serve, tool, utc

HEADER = "MsgID,UserID,UserName,RealName,Channel,ThreadTs,Text,Time,Reactions,BotName,FileCount,AttachmentIDs,HasMedia,Cursor"


def row(m):
    return {
        "MsgID": f"{int(m['time'])}.{m['id']:04}00",
        "UserID": m["sender"],
        "RealName": m["name"],
        "Channel": m["chat"],
        "Text": re.sub(r"[^\w\s.,\-:/?=&%]", "", m["text"]).strip(),
        "Time": f"{utc(m):%Y-%m-%dT%H:%M:%SZ}",
        "AttachmentIDs": f"F{m['id']}" if m["file"] else "",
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
def conversations_add_message(channel_id, text, thread_ts=None, content_type="text/markdown"):
    send(channel_id, text, "U0NONNA")
    return f"Successfully posted message to channel {channel_id}"


@tool
def attachment_get_data(file_id):
    name = next(m["file"] for m in messages() if f"F{m['id']}" == file_id)
    return {"file_id": file_id, "filename": name, "encoding": "none", "content": FILE_BYTES.decode()}


@tool
def conversations_search_messages(search_query, filter_in_channel=None):
    return [row(m) for m in messages()]


serve()
