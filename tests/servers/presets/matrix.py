"""matrix-mcp 0.9.1: pages that hold other events too, and two ways to send a file, both without a caption.

A room is encrypted if one of its messages says `encrypted`.
"""

from base64 import b64decode, b64encode

from standin import DIR, FILE_BYTES, Failure, messages, polls_fail, send, serve, tool

CREATED = {"event_id": "$create", "sender": "@pia:localhost", "timestamp_ms": 0, "type": "m.room.create", "body": None}


def check_size(size):
    if size > 5 << 20:
        raise Failure("Media exceeds the 5 MiB size limit")


def event(m):
    return {
        "event_id": f"${m['id']}",
        "sender": m["sender"],
        "timestamp_ms": int(m["time"] * 1000),
        "type": "m.room.message",
        "body": m["text"],
        "thread_id": m.get("thread"),
        "media": m["file"] and {"url": "mxc://localhost/abc", "filename": m["file"], "size": m.get("size")},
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
    return {"event_id": f"${send(room_id, filename if file_path else body, '@nonna:localhost', file_path)}"}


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
    return {"event_id": f"${send(room_id, filename, '@nonna:localhost', DIR / media_url.split('/')[-1])}"}


@tool
def matrix_download_media(media_url, room_id=None, event_id=None):
    check_size(next(m.get("size", 0) for m in messages(room_id) if f"${m['id']}" == event_id))
    return {"media_url": media_url, "content_type": "text/plain", "data_base64": b64encode(FILE_BYTES).decode()}


serve()
