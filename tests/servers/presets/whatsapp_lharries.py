"""lharries/whatsapp-mcp: messages as lines of prose, with no ids and no escaping."""

import sys

from standin import polls_fail, serve, tool
from whatsapp_common import deliver, run_bridge, select


def line(m):
    media = f"[document - Message ID: A{m['id']} - Chat JID: {m['chat']}] " if m["file"] else ""
    name = "Me" if m["own"] else m["name"]
    return f"[{m['at']:%Y-%m-%d %H:%M:%S}] Chat: Sunday Lunch From: {name}: {media}{m['text']}\n"


@tool
def list_messages(
    after=None,
    before=None,
    sender_phone_number=None,
    chat_jid=None,
    query=None,
    limit: int = 20,
    page: int = 0,
    include_context: bool = True,
    context_before: int = 1,
    context_after: int = 1,
):
    if polls_fail():
        return ()
    return "".join(map(line, select(None, after, chat_jid, limit, page))) or "No messages to display."


@tool
def send_message(recipient, message):
    return deliver(recipient, message)


@tool
def send_file(recipient, media_path):
    return deliver(recipient, "", path=media_path)


if "--bridge" in sys.argv:
    run_bridge()
serve("2024-11-05")
