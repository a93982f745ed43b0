"""signal-mcp 1.43.3: local times with no offset, and one send tool for people and another for groups."""

import re

from standin import Failure, messages, polls_fail, saved, send, serve, tool, utc

ME = "+15550100001"


def item(m):
    return {
        "id": str(int(m["time"] * 1000) + m["id"]),
        "sender": m["sender"],
        "sender_name": m["name"],
        "body": m["text"],
        "timestamp": utc(m).astimezone().replace(tzinfo=None).isoformat(),
        "attachments": [{"filename": m["file"], "local_path": saved(m)}] if m["file"] else [],
        "receipt_type": None,
    }


@tool
def get_conversation(recipient, since=None, limit: int = 50, offset: int = 0):
    if polls_fail():
        raise Failure("database is locked")
    found = messages(recipient)[::-1]
    page = [item(m) for m in found[offset:][:limit]][::-1]
    return {
        "messages": page,
        "total": len(found),
        "has_more": len(found) > offset + limit,
        "limit": limit,
        "offset": offset,
    }


@tool
def send_message(message, recipient=None, username=None):
    if bool(recipient) == bool(username):
        raise Failure("give a recipient or a username")
    if recipient and not re.fullmatch(r"\+[1-9]\d{6,14}", recipient):
        raise Failure("not an E.164 number")
    if username and not re.fullmatch(r"[A-Za-z_]\w{2,31}\.\d{2,9}|https://signal\.me/#eu/.*", username):
        raise Failure("not a username")
    return {"status": "sent", "timestamp": send(recipient or username, message, ME)}


@tool
def send_group_message(group_id, message):
    if not group_id.endswith("="):
        raise Failure("not a group")
    return {"status": "sent", "timestamp": send(group_id, message, ME)}


@tool
def send_attachment(recipient, path):
    return {"status": "sent", "timestamp": send(recipient, "", ME, path)}


@tool
def get_unread(limit: int = 50):
    return {"messages": [item(m) for m in messages()], "has_more": False}


serve()
