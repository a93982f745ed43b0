"""The query, tools and bridge log that both WhatsApp servers have."""

import signal
from datetime import datetime

from standin import DIR, Refused, messages, saved, send, tool


def select(zone, after, chat_jid, limit, page, newest_first=True):
    """Times are stored in the bridge's zone, and `after` is compared with them as text."""
    found = [
        m | {"at": datetime.fromtimestamp(int(m["time"]), zone).astimezone(zone)} for m in messages(chat_jid or None)
    ]
    found = [m for m in found if not after or str(m["at"]) > str(datetime.fromisoformat(after))]
    return (found[::-1] if newest_first else found)[page * limit :][:limit]


def run_bridge():
    """Prints a stranger's message. If the file outdated exists, WhatsApp refuses the bridge, which runs on."""
    refusal = " [Client ERROR] Client outdated (405) connect failure (client version: 2.3000.1)"
    print(f"[2026-03-01 10:00:00] ← 15550100003: a stranger's message\n10:00:00.000{refusal}", flush=True)
    if (DIR / "outdated").exists():
        print(f"10:00:01.000\033[31m{refusal}\033[0m", flush=True)
    signal.pause()


def deliver(*arguments, **keywords):
    try:
        send(*arguments, **keywords)
    except Refused:
        return {"success": False, "message": "Not connected to WhatsApp"}
    return {"success": True, "message": "Message sent"}


@tool
def download_media(message_id, chat_jid):
    for message in messages(chat_jid):
        if f"A{message['id']}" == message_id:
            return {"success": True, "message": "Media downloaded successfully", "file_path": saved(message)}
    return {"success": False, "message": "Failed to download media"}


@tool
def get_chat(chat_jid, include_last_message: bool = True):
    return {"jid": chat_jid, "name": "Sunday Lunch"}


@tool
def get_message_context(message_id, before: int = 5, after: int = 5):
    return [m for m in messages() if f"A{m['id']}" == message_id]
