"""Uses the fixtures through the official Python client, and prints what it saw as a line of JSON a connection.

Usage: client.py URL COMMAND...; the bearer token is in TOKEN.
"""

import json
import os
import sys
import warnings

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

WATCHED = "test://watched-resource"
URL, COMMAND, *ARGS = sys.argv[1:]
HEADERS = {"authorization": f"Bearer {os.environ['TOKEN']}"}
TRANSPORTS = {
    "http": lambda: streamable_http_client(URL, http_client=httpx2.AsyncClient(headers=HEADERS, timeout=60)),
    "sse": lambda: sse_client(URL, HEADERS, timeout=60),
    "stdio": lambda: StdioServerParameters(command=COMMAND, args=ARGS),
}


async def provoke(client, heard):
    while len(heard) < 2:
        await client.call_tool("test_trigger_tool_change")
        await client.call_tool("touch", {"uri": WATCHED})
        await anyio.sleep(0.2)


async def use(transport, mode):
    heard, progress, reported, label = set(), [], anyio.Event(), f"{transport} {mode}"

    async def hear(message):
        if getattr(message, "method", "").endswith(("tools/list_changed", "resources/updated")):
            heard.add(message.method)

    async def note(_done, _total, message):
        progress.append(message == label)
        reported.set()

    async def release():
        await reported.wait()
        await client.call_tool("release", {"label": label})

    async with Client(TRANSPORTS[transport](), mode=mode, message_handler=hear) as client:
        listed = await client.list_tools()
        everything = await client.call_tool("everything")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(release)
            await client.call_tool("hold", {"label": label}, progress_callback=note)
        prompt = await client.get_prompt("test_prompt_with_arguments", {"arg1": "a", "arg2": "b"})
        if mode == "legacy":
            await client.subscribe_resource(WATCHED)
            await provoke(client, heard)
        else:
            async with client.listen(tools_list_changed=True, resource_subscriptions=[WATCHED]):
                await provoke(client, heard)
        return {
            "via": f"{transport} {client.protocol_version}",
            "listed": "state" in [tool.name for tool in listed.tools],
            "content": [block.type for block in everything.content],
            "structured": everything.structured_content,
            "progress": progress,
            "routed": (await client.call_tool("routed", {"region": "città"})).content[0].text,
            "refused": (await client.call_tool("routed", {"region": "x", "other": 1})).is_error,
            "resource": (await client.read_resource("test://static-text")).contents[0].text,
            "prompt": prompt.messages[0].content.text,
            "heard": sorted(heard),
        }


async def main():
    for way in [("http", "legacy"), ("http", "auto"), ("sse", "legacy"), ("stdio", "legacy"), ("stdio", "auto")]:
        with anyio.fail_after(60):
            print(json.dumps(await use(*way)), flush=True)


# The SDK warns of what 2026-07-28 has removed, even in an older revision.
warnings.simplefilter("ignore")
anyio.run(main)
