"""matrix-mcp 0.9.1: pages that hold other events too, and two ways to send a file, both without a caption.

An edited message is listed under its first id, and the edit itself is not listed.
A room is encrypted if one of its messages says `encrypted`.
"""

from base64 import b64decode, b64encode

from standin import DIR, FILE_BYTES, Failure, append, find, messages, polls_fail, rows, send, serve, sign, tool

ME = "@nonna:localhost"
INVITATION = {"room_id": "!garden:localhost", "name": "Garden", "inviter": "@pia:localhost"}
CREATED = {"event_id": "$create", "sender": "@pia:localhost", "timestamp_ms": 0, "type": "m.room.create", "body": None}


def check_size(size):
    if size > 5 << 20:
        raise Failure("Media exceeds the 5 MiB size limit")


def event_id_of(m):
    return f"${m['id']}"


def event(m):
    media = {"url": "mxc://localhost/abc", "filename": m["file"], "mimetype": m.get("mime"), "size": m.get("size")}
    return {
        "event_id": event_id_of(m),
        "sender": m["sender"],
        "timestamp_ms": int(m["time"] * 1000),
        "type": "m.room.message",
        "msgtype": "m.notice" if m["bot"] else "m.file" if m["file"] else "m.text",
        "body": m["text"] or m["file"],
        "thread_id": m.get("thread"),
        "reply_to": m["reply_to"] and f"${m['reply_to']}",
        "media": m["file"] and media,
        "edited": m["edited"],
        "encrypted": m.get("encrypted", False),
        "redacted": False,
        "decryption_error": None,
    }


@tool
def matrix_read_history(room_id, limit: int = 20, before=None):
    if polls_fail():
        raise Failure("M_UNKNOWN_TOKEN")
    events = [CREATED, *map(event, messages(room_id))]
    end = int(before[1:]) if before else len(events)
    start = max(end - limit, 0)
    return {"events": events[start:end][::-1], "next_batch": f"t{start}" if start else None}


@tool
def matrix_send_message(
    room_id, body=None, thread_id=None, file_path=None, filename=None, content_type=None, mentions: list = None
):
    return {"event_id": f"${send(room_id, filename if file_path else body, ME, file_path)}"}


@tool
def matrix_upload_media(data_base64, filename, content_type="application/octet-stream"):
    data = b64decode(data_base64)
    check_size(len(data))
    (DIR / "upload").write_bytes(data)
    return {"content_uri": "mxc://localhost/upload", "filename": filename, "size": len(data)}


@tool
def matrix_send_media(
    room_id, media_url, filename, content_type=None, size: int = None, thread_id=None, transaction_id=None
):
    if any(m.get("encrypted") for m in messages(room_id)):
        raise Failure("the room is encrypted")
    return {"event_id": f"${send(room_id, filename, ME, DIR / media_url.split('/')[-1])}"}


@tool
def matrix_download_media(media_url, room_id=None, event_id=None):
    check_size(find(room_id, event_id, event_id_of).get("size", 0))
    return {"media_url": media_url, "content_type": "text/plain", "data_base64": b64encode(FILE_BYTES).decode()}


@tool
def matrix_list_room_members(room_id, limit: int = 100, offset: int = 0):
    names = {m["sender"]: m["name"] for m in messages(room_id)}
    members = [{"user_id": user, "displayname": name, "avatar_url": None} for user, name in sorted(names.items())]
    next_offset = offset + limit if offset + limit < len(members) else None
    return {"members": members[offset:][:limit], "total": len(members), "next_offset": next_offset}


@tool
def matrix_mark_read(room_id, event_id, public_receipt: bool = False):
    sign("receipt" if public_receipt else "private receipt", room_id, find(room_id, event_id, event_id_of))
    return {"status": "read"}


@tool
def matrix_react(room_id, event_id, key, transaction_id=None):
    sign("reaction", room_id, find(room_id, event_id, event_id_of), key)
    return {"event_id": "$reaction"}


@tool
def matrix_edit_message(room_id, event_id, body, transaction_id=None):
    target = find(room_id, event_id, event_id_of)
    if target["sender"] != ME:
        raise Failure("Matrix event was not sent by the connected user")
    if not body.strip():
        raise Failure("Message body must not be empty")
    append("messages.jsonl", target | {"text": body})
    sign("edit", room_id, target, body)
    return {"event_id": "$edit"}


@tool
def matrix_list_invitations(limit: int = 50, offset: int = 0):
    rooms = [] if rows("joined.jsonl") else [INVITATION]
    return {"rooms": rooms, "total": len(rooms), "next_offset": None}


@tool
def matrix_join_room(room_id_or_alias):
    if room_id_or_alias != INVITATION["room_id"]:
        raise Failure("Matrix API request failed with HTTP 403 (M_FORBIDDEN)")
    append("joined.jsonl", {"id": 1, "room_id": room_id_or_alias, "name": INVITATION["name"]})
    return {"room_id": room_id_or_alias}


@tool
def matrix_list_rooms():
    return rows("joined.jsonl") or ()


serve()
