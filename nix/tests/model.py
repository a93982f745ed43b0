"""A scripted OpenAI server. It has the agent run the text between [[ and ]], and replies with the output."""

import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != "Bearer made-up-key":
            return self.send_error(401)
        last = request["messages"][-1]
        if last["role"] == "tool":
            delta, reason = {"content": last["content"]}, "stop"
        else:
            command = re.findall(r"\[\[(.*?)\]\]", str(last["content"]))[-1]
            function = {"name": "bash", "arguments": json.dumps({"command": command})}
            call = {
                "index": 0,
                "id": f"call{len(request['messages'])}",
                "type": "function",
                "function": function,
            }
            delta, reason = {"tool_calls": [call]}, "tool_calls"
        events = [
            json.dumps({"choices": [choice]})
            for choice in ({"delta": delta}, {"delta": {}, "finish_reason": reason})
        ]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(
            "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]).encode()
        )


HTTPServer(("127.0.0.1", 8080), Model).serve_forever()
