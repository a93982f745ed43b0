"""Serves the fixtures on stdio, or with --port on loopback in every form of HTTP that servers use.

Each form is a path: /sessions, /json, /stateless, /resumable, /modern and /sse. /moved redirects to /sessions,
and /away to another origin. A request to /forget/STATUS ends all sessions, and sets the status that says so.
"""

import argparse
import contextlib
import warnings

import anyio
import fixtures
import mcp_types as types
import uvicorn
from mcp.server.lowlevel import NotificationOptions
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.message import SessionMessage
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, RedirectResponse, Response

REFUSAL = {"code": -32022, "message": "only 2026-07-28", "data": {"supported": ["2026-07-28"], "requested": "older"}}


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.events[int(last_event_id) - 1][0]
        for number, (other, message) in enumerate(self.events, 1):
            if number > int(last_event_id) and other == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


class Http:
    def __init__(self, server, token):
        self.server, self.token = server, token
        self.sse = SseServerTransport("/messages")
        self.seen, self.forgotten, self.unknown = set(), set(), 404
        self.managers = {
            "/sessions": StreamableHTTPSessionManager(server),
            "/json": StreamableHTTPSessionManager(server, json_response=True),
            "/stateless": StreamableHTTPSessionManager(server, stateless=True),
            "/resumable": StreamableHTTPSessionManager(server, event_store=Events(), retry_interval=100),
            "/modern": StreamableHTTPSessionManager(server),
        }

    def intercept(self, method, path, headers):
        session = headers.get("mcp-session-id")
        self.seen.add(session)
        if self.token and headers.get("authorization") != f"Bearer {self.token}":
            return Response(status_code=401)
        if headers["host"].partition(":")[0] != "127.0.0.1":
            return Response(status_code=421)
        if path.startswith("/forget/"):
            self.forgotten, self.unknown = self.seen - {None}, int(path.removeprefix("/forget/"))
            return Response()
        if session in self.forgotten:
            return Response("no such session", self.unknown)
        if path == "/modern" and headers.get("mcp-protocol-version") != "2026-07-28":
            return JSONResponse({"jsonrpc": "2.0", "id": None, "error": REFUSAL}, 400)
        if path == "/sse" and method == "POST":
            return Response(status_code=405)
        moves = {"/moved": "/sessions", "/away": f"http://localhost:{headers['host'].partition(':')[2]}/sessions"}
        return RedirectResponse(moves[path]) if path in moves else None

    async def __call__(self, scope, receive, send):
        path = scope["path"]
        if response := self.intercept(scope["method"], path, Headers(scope=scope)):
            await response(scope, receive, send)
        elif path == "/sse":
            async with self.sse.connect_sse(scope, receive, send) as streams:
                await converse(self.server, streams)
        elif path == "/messages":
            await self.sse.handle_post_message(scope, receive, send)
        else:
            await self.managers[path].handle_request(scope, receive, send)

    async def serve(self, port):
        async with contextlib.AsyncExitStack() as stack:
            for manager in self.managers.values():
                await stack.enter_async_context(manager.run())
            await uvicorn.Server(uvicorn.Config(self, port=port, lifespan="off", log_level="error")).serve()


async def converse(server, streams):
    await server.run(*streams, server.create_initialization_options(NotificationOptions(True, True, True)))


async def refuse_handshake(read, write):
    """The SDK speaks the revision of the first request that it sees."""
    message = await read.receive()
    error = types.JSONRPCError(jsonrpc="2.0", id=message.message.id, error=REFUSAL)
    assert message.message.method == "initialize"
    await write.send(SessionMessage(error))


async def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    parser.add_argument("--token")
    parser.add_argument("--paged", action="store_true")
    parser.add_argument("--modern", action="store_true", help="on stdio, speak only 2026-07-28")
    options = parser.parse_args()
    server = fixtures.build(options.paged)
    if options.port:
        return await Http(server, options.token).serve(options.port)
    async with stdio_server() as streams:
        if options.modern:
            await refuse_handshake(*streams)
        await converse(server, streams)


# Logging and sampling are deprecated, and still tested.
warnings.simplefilter("ignore")
anyio.run(main)
