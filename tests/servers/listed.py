"""An MCP server with the tools in the file that its argument names: a result of tools/list.

Each call is appended to calls.jsonl as it arrived. It fails if a required argument is missing.
"""

import json
import sys

from rpc import Server, append, text

with open(sys.argv[1]) as file:
    LISTED = json.load(file)

server = Server("listed")


def call(params):
    append("calls.jsonl", {"tool": params["name"], "arguments": params["arguments"], "line": server.request.line})
    tool = next(tool for tool in LISTED["tools"] if tool["name"] == params["name"])
    for name in tool["inputSchema"].get("required", []):
        if name not in params["arguments"]:
            return {**text(f"{name} is missing"), "isError": True}
    return text(f"{params['name']} has run")


server.methods.update({"tools/list": lambda _: LISTED, "tools/call": call})
server.run()
