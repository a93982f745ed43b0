"""agent-telegram-mcp 0.1.2: arguments under `params`, and an offset that discards earlier updates.

Like the server, it takes DEBUG from its variables or else from a `.env` file, and then logs its token.
"""

import os
import sys
import textwrap
from base64 import b64encode

from standin import DIR, FILE_BYTES, Refused, append, messages, polls_fail, rows, send, serve, tool


def updates(offset: int = None, limit: int = 20, allowed_updates: list = None): ...
def message(chat_id, text, parse_mode=None, reply_to_message_id: int = None, disable_notification: bool = False): ...
def document(chat_id, document, caption=None, parse_mode=None): ...
def download(file_id, save_path=None): ...
def forward(chat_id, from_chat_id, message_id: int): ...


def log_request(method):
    dotenv = DIR / ".env"
    from_file = dotenv.read_text().strip().removeprefix("DEBUG=") if dotenv.exists() else ""
    if os.environ.get("DEBUG", from_file).lower() in ("1", "true", "yes"):
        url = f"https://api.telegram.org/bot{os.environ['TELEGRAM_BOT_TOKEN']}/{method}"
        lines = textwrap.indent(textwrap.fill(url, 35), " " * 29)
        print(f"INFO     HTTP Request: POST\n{lines}", file=sys.stderr, flush=True)


def update(m):
    body = {
        "message_id": m["id"],
        "from": {"id": int(m["sender"]), "is_bot": False, "first_name": m["name"]},
        "chat": {"id": int(m["chat"]), "type": "supergroup", "title": "Sunday Lunch"},
        "date": int(m["time"]),
    }
    body |= (
        {"caption": m["text"], "document": {"file_id": "F1", "file_name": m["file"]}}
        if m["file"]
        else {"text": m["text"]}
    )
    return {"update_id": m.get("update_id", 5000 + m["id"]), m.get("kind", "message"): body}


def deliver(chat, text, path=None):
    try:
        return {"message_id": send(chat, text, path=path), "chat": {"id": int(chat)}}
    except Refused:
        return {"error": "Too Many Requests: retry after 1"}


@tool
def telegram_get_updates(params: updates):
    log_request("getUpdates")
    if polls_fail():
        return {"error": "Conflict: terminated by other getUpdates request"}
    gone = rows("confirmed.jsonl")
    waiting = []
    for item in map(update, messages()):
        if item["update_id"] in gone:
            continue
        if item["update_id"] < (params.get("offset") or 0):
            append("confirmed.jsonl", item["update_id"])
        else:
            waiting.append(item)
    return waiting[: params.get("limit", 20)]


@tool
def telegram_send_message(params: message):
    return deliver(params["chat_id"], params["text"])


@tool
def telegram_send_document(params: document):
    return deliver(params["chat_id"], params.get("caption"), params["document"])


@tool
def telegram_download_file(params: download):
    return {"filename": "file_1.txt", "file_size": len(FILE_BYTES), "content_base64": b64encode(FILE_BYTES).decode()}


@tool
def telegram_forward_message(params: forward):
    return deliver(params["chat_id"], "forwarded")


serve()
