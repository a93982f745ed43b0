"""Just enough of an MCP server on stdio. Each request gets a thread."""

import json
import os
import sys
import threading
import time


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def append(name, value):
    with open(name, "a") as file:
        file.write(json.dumps(value) + "\n")


class Raw(str):
    """A result that is already JSON."""


class Server:
    def __init__(self, name):
        self.name = name
        self.tools = {}
        self.methods = {}
        self.request = threading.local()
        self.writing = threading.Lock()

    def tool(self, *names, **schemas):
        def add(function):
            schema = {"type": "object", "properties": {**{name: {} for name in names}, **schemas}}
            described = {"name": function.__name__, "description": function.__doc__ or "", "inputSchema": schema}
            self.tools[function.__name__] = (described, function)
            return function

        return add

    def write(self, line):
        with self.writing:
            sys.stdout.write(line + "\n")
            sys.stdout.flush()

    def notify(self, method, params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}))

    def result(self, method, params):
        if method in self.methods:
            return self.methods[method](params)
        if method == "initialize":
            capabilities = {"tools": {"listChanged": True}}
            info = {"name": self.name, "version": "1"}
            return {"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": info}
        if method == "tools/list":
            start, tools = int(params.get("cursor", 0)), [described for described, _ in self.tools.values()]
            more = {"nextCursor": str(start + 4)} if start + 4 < len(tools) else {}
            return {"tools": tools[start : start + 4], **more}
        if method == "tools/call":
            return self.tools[params["name"]][1](**params.get("arguments", {}))
        return {}

    def handle(self, line):
        message = json.loads(line)
        self.request.line, self.request.params = line, message.get("params") or {}
        while os.path.exists("hang"):
            time.sleep(0.05)
        try:
            result = self.result(message.get("method"), self.request.params)
            answer = '"result":' + (result if isinstance(result, Raw) else json.dumps(result))
        except Exception as error:  # noqa: BLE001
            answer = '"error":' + json.dumps({"code": -32603, "message": repr(error)})
        if "id" in message:
            self.write(f'{{"jsonrpc":"2.0","id":{json.dumps(message["id"])},{answer}}}')

    def run(self):
        for line in sys.stdin:
            threading.Thread(target=self.handle, args=(line,), daemon=True).start()
        os._exit(0)
