"""A server with OpenAI's /v1/audio/transcriptions, which refuses what OpenAI refuses. It prints its port.

The "speech" in a file is whatever follows `SAY:`. A WAV file is silence, for which it repeats the prompt.

down            while it exists, every request gets 503
no-prompts      while it exists, a request with a `prompt` gets 422
heard.jsonl     each file that was transcribed
"""

import json
import os
from email.parser import BytesParser
from email.policy import HTTP
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rpc import append

KEY = "stt-made-up-0123456789"
EXTENSIONS = ("flac", "mp3", "mp4", "mpeg", "mpga", "m4a", "ogg", "wav", "webm")


def transcribe(headers, body):
    if os.path.exists("down"):
        return 503, "The server is overloaded"
    if headers["authorization"] != f"Bearer {KEY}":
        return 401, f"Incorrect API key provided: {headers['authorization']}"
    form = BytesParser(policy=HTTP).parsebytes(f"content-type: {headers['content-type']}\r\n\r\n".encode() + body)
    parts = {part.get_param("name", header="content-disposition"): part for part in form.iter_parts()}
    if parts["model"].get_payload() != "whisper":
        return 404, "The model does not exist"
    prompt = parts["prompt"].get_payload() if "prompt" in parts else None
    if prompt is not None and os.path.exists("no-prompts"):
        return 422, "Unused fields in the request: prompt"
    name, audio = parts["file"].get_filename(), parts["file"].get_payload(decode=True)
    if name.rpartition(".")[2] not in EXTENSIONS:
        return 400, f"Unsupported file format {name}"
    if audio.startswith(b"RIFF"):
        return 200, {"text": f"{prompt}." if prompt else "", "usage": {"type": "duration", "seconds": 1}}
    if b"SAY:" not in audio:
        return 400, "The audio file could not be decoded"
    append("heard.jsonl", {"name": name, "fields": sorted(parts), "prompt": prompt})
    return 200, {"text": " " + audio.partition(b"SAY:")[2].decode(), "usage": {"type": "duration", "seconds": 30}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        is_known = self.path == "/v1/audio/transcriptions"
        status, answer = transcribe(self.headers, body) if is_known else (404, "No such path")
        data = json.dumps(answer if status == 200 else {"error": {"message": answer}}).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
