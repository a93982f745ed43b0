"""mcp-discord: the latest messages, oldest first, and a sentence when there are none."""

from standin import Failure, messages, polls_fail, send, serve, tool, utc


@tool
def discord_read_messages(channelId, limit: int = 50):
    if polls_fail():
        raise Failure("Discord client not logged in.")
    found = [
        {
            "id": str(900000000000000000 + m["id"]),
            "content": m["text"],
            "author": {"id": m["sender"], "username": m["name"], "bot": m["own"]},
            "timestamp": f"{utc(m):%Y-%m-%dT%H:%M:%S.000Z}",
            "attachments": int(bool(m["file"])),
            "embeds": 0,
            "replyTo": None,
        }
        for m in messages(channelId)[-limit:]
    ]
    return (
        {"channelId": channelId, "messageCount": len(found), "messages": found}
        if found
        else "No messages found in channel"
    )


@tool
def discord_send(channelId, message):
    if len(message) > 2000:
        raise Failure("Must be 2000 or fewer in length.")
    send(channelId, message, "900000000000000009")
    return f"Message successfully sent to channel ID: {channelId}"


@tool
def discord_create_webhook(channelId, name):
    return "Successfully created webhook"


serve()
