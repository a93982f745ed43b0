"""matrix-mcp: pages that hold other events too, and a send tool that also uploads files."""

from base64 import b64encode

from standin import FILE_BYTES, Failure, messages, polls_fail, send, serve, tool

CREATED = {"event_id": "$create", "sender": "@pia:localhost", "timestamp_ms": 0, "type": "m.room.create", "body": None}


def event(m):
    return {
        "event_id": f"${m['id']}",
        "sender": m["sender"],
        "timestamp_ms": int(m["time"] * 1000),
        "type": "m.room.message",
        "body": m["text"],
        "thread_id": m.get("thread"),
        "media": m["file"] and {"url": "mxc://localhost/abc", "filename": m["file"]},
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
    return {"event_id": f"${send(room_id, body or filename, '@nonna:localhost', file_path)}"}


@tool
def matrix_download_media(media_url, room_id=None, event_id=None):
    return {"media_url": media_url, "content_type": "text/plain", "data_base64": b64encode(FILE_BYTES).decode()}


serve()
