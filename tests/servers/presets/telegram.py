"""agent-telegram-mcp 0.1.2: arguments under `params`, and an offset that discards earlier updates.

Like the server, it takes DEBUG from its variables or else from a `.env` file, and then logs its token.
"""

import os
import sys
import textwrap
from base64 import b64encode
from pathlib import Path
from xml.etree import ElementTree

from standin import DIR, FILE_BYTES, Failure, Refused, append, polls_fail, rows, send, serve, tool


def updates(offset: int = None, limit: int = 20, allowed_updates: list = None): ...
def message(chat_id, text, parse_mode=None, reply_to_message_id: int = None, disable_notification: bool = False): ...
def document(chat_id, document, caption=None, parse_mode=None): ...
def photo(chat_id, photo, caption=None, parse_mode=None, reply_to_message_id: int = None): ...
def download(file_id, save_path=None): ...
def forward(chat_id, from_chat_id, message_id: int): ...


def log_request(method):
    dotenv = DIR / ".env"
    from_file = dotenv.read_text().strip().removeprefix("DEBUG=") if dotenv.exists() else ""
    if os.environ.get("DEBUG", from_file).lower() in ("1", "true", "yes"):
        url = f"https://api.telegram.org/bot{os.environ['TELEGRAM_BOT_TOKEN']}/{method}"
        lines = textwrap.indent(textwrap.fill(url, 35), " " * 29)
        print(f"INFO     HTTP Request: POST\n{lines}", file=sys.stderr, flush=True)


def text_of(number):
    texts = {9000 + index: sent["text"] for index, sent in enumerate(rows("sent.jsonl"))}
    return (texts | {m["id"]: m["text"] for m in rows("messages.jsonl")})[number]


def message_object(m):
    body = {
        "message_id": m["id"],
        "from": {"id": int(m["sender"]), "is_bot": m.get("bot", False)}
        | dict(zip(("first_name", "last_name"), m["name"].split(), strict=False)),
        "chat": {"id": int(m["chat"]), "type": "supergroup", "title": "Sunday Lunch"},
        "date": int(m["time"]),
    }
    if m.get("mime") == "audio/ogg":
        body["voice"] = {"file_id": "F1", "mime_type": m["mime"]}
    elif "file" in m:
        body["document"] = {"file_id": "F1", "file_name": m["file"]}
    if m["text"]:
        body["caption" if "file" in m else "text"] = m["text"]
    if "thread" in m:
        body |= {"is_topic_message": True, "message_thread_id": int(m["thread"])}
        body["reply_to_message"] = {"message_id": int(m["thread"]), "forum_topic_created": {"name": "Bread"}}
    if "reply_to" in m:
        body["reply_to_message"] = {"message_id": m["reply_to"], "text": text_of(m["reply_to"])}
    return body


def all_updates():
    """An edit is an update of its own."""
    dates = {}
    for index, m in enumerate(rows("messages.jsonl")):
        body = message_object(m)
        kind = m.get("kind", "message")
        if m["id"] in dates:
            kind = "edited_message"
            body |= {"date": dates[m["id"]], "edit_date": body["date"]}
        dates[m["id"]] = body["date"]
        yield {"update_id": m.get("update_id", 5001 + index), kind: body}


def is_valid_html(text):
    try:
        root = ElementTree.fromstring(f"<b>{text}</b>")
    except ElementTree.ParseError:
        return False
    return all(element.tag in ("b", "i", "u", "s", "a", "code", "pre") for element in root.iter())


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
    for item in all_updates():
        if item["update_id"] in gone:
            continue
        if item["update_id"] < (params.get("offset") or 0):
            append("confirmed.jsonl", item["update_id"])
        else:
            waiting.append(item)
    return waiting[: params.get("limit", 20)]


@tool
def telegram_send_message(params: message):
    if not 1 <= len(params["text"].strip()) <= 4096:
        raise Failure("params.text should have from 1 to 4096 characters")
    if params.get("parse_mode") == "HTML" and not is_valid_html(params["text"]):
        return {"error": "Bad Request: can't parse entities"}
    return deliver(params["chat_id"], params["text"])


@tool
def telegram_send_photo(params: photo):
    if Path(params["photo"]).stat().st_size > 10 << 20:
        return {"error": "Bad Request: file is too big for a photo"}
    return deliver(params["chat_id"], params.get("caption"), params["photo"])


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
