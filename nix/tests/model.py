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
            message, reason = {"content": last["content"]}, "stop"
        else:
            command = re.findall(r"\[\[(.*?)\]\]", str(last["content"]))[-1]
            function = {"name": "bash", "arguments": json.dumps({"command": command})}
            call = {
                "id": f"call{len(request['messages'])}",
                "type": "function",
                "function": function,
            }
            message, reason = {"tool_calls": [call]}, "tool_calls"
        choice = {"message": {"role": "assistant", **message}, "finish_reason": reason}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())


HTTPServer(("127.0.0.1", 8080), Model).serve_forever()
