"""mcp-discord: the latest messages, oldest first, and a sentence when there are none."""

from standin import Failure, find, messages, polls_fail, send, serve, sign, tool, utc


def snowflake(number):
    return str(900000000000000000 + number)


@tool
def discord_read_messages(channelId, limit: int = 50):
    if polls_fail():
        raise Failure("Discord client not logged in.")
    found = [
        {
            "id": snowflake(m["id"]),
            "content": m["text"],
            "author": {"id": m["sender"], "username": m["name"], "bot": m["own"] or m["bot"]},
            "timestamp": f"{utc(m):%Y-%m-%dT%H:%M:%S.000Z}",
            "attachments": int(bool(m["file"])),
            "embeds": 0,
            "replyTo": m["reply_to"] and snowflake(m["reply_to"]),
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
def discord_add_reaction(channelId, messageId, emoji):
    sign("reaction", channelId, find(channelId, messageId, lambda m: snowflake(m["id"])), emoji)
    return f"Successfully added reaction {emoji} to message ID: {messageId}"


@tool
def discord_create_webhook(channelId, name):
    return "Successfully created webhook"


serve()
