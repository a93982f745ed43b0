"""A server on the official SDK, with what the conformance suite calls and a few tools of our own."""

import json

import anyio
import asking
import mcp_types as types
from mcp import MCPError
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import PromptsListChanged, ResourceUpdated, ToolsListChanged

BYTES = "AAECAwQFBgc="
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": BYTES, "mimeType": "audio/wav"}
LINK = {"type": "resource_link", "uri": "test://static-text", "name": "text"}
STRING = {"type": "string"}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Static text."},
    "test://static-binary": {"mimeType": "image/png", "blob": BYTES},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
}

bus = InMemorySubscriptionBus()
tools, journal, subscribed = {}, [], set()


def text(value):
    return {"type": "text", "text": value}


def embedded(uri="test://embedded-resource"):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}}


def add(name, function, schema=None, **more):
    described = {"name": name, "description": name, "inputSchema": {"type": "object", **(schema or {})}, **more}
    tools[name] = (described, function)


def tool(**properties):
    return lambda function: add(function.__name__, function, {"properties": properties})


def constant(*content, **more):
    async def answer(_ctx, **_arguments):
        return {"content": list(content), **more}

    return answer


def is_modern(ctx):
    return ctx.protocol_version >= "2026-07-28"


add("test_simple_text", constant(text("Simple text.")))
add("test_image_content", constant(IMAGE))
add("test_audio_content", constant(AUDIO))
add("test_embedded_resource", constant(embedded()))
add("test_multiple_content_types", constant(text("Several:"), IMAGE, embedded()))
add("test_error_handling", constant(text("It failed."), isError=True))
add("test_logging_tool", constant(text("Nothing was logged.")))
add(
    "everything",
    constant(text("é\n"), IMAGE, AUDIO, embedded(), LINK, structuredContent={"count": 5}),
    outputSchema={"type": "object", "properties": {"count": {"type": "integer"}}},
)
add(
    "json_schema_2020_12_tool",
    constant(text("Valid.")),
    {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": STRING}}},
        "properties": {"address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["address"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
)
for name, (function, properties) in asking.TOOLS.items():
    add(name, function, {"properties": properties})


@tool(region={"type": "string", "x-mcp-header": "Region"})
async def routed(_ctx, region):
    return region


@tool()
async def test_tool_with_logging(ctx):
    for step in range(3):
        await ctx.session.send_log_message("info", f"step {step}", related_request_id=ctx.request_id)
    return "Logged."


@tool()
async def test_tool_with_progress(ctx):
    for step in (0, 50, 100):
        await ctx.session.report_progress(step, 100)
        await anyio.sleep(0.05)
    return "Done."


@tool()
async def test_reconnection(ctx):
    if ctx.close_sse_stream:
        await ctx.close_sse_stream()
    await anyio.sleep(0.1)
    return "Resumed." if ctx.close_sse_stream else "Not interrupted."


@tool()
async def test_trigger_tool_change(ctx):
    add(f"added_{len(tools)}", constant(text("New.")))
    await (bus.publish(ToolsListChanged()) if is_modern(ctx) else ctx.session.send_tool_list_changed())
    return "Changed."


@tool()
async def test_trigger_prompt_change(ctx):
    prompts[f"added_{len(prompts)}"] = ([], lambda: [text("New.")])
    await (bus.publish(PromptsListChanged()) if is_modern(ctx) else ctx.session.send_prompt_list_changed())
    return "Changed."


@tool(uri=STRING)
async def touch(ctx, uri):
    if is_modern(ctx):
        await bus.publish(ResourceUpdated(uri))
    elif uri in subscribed:
        await ctx.session.send_resource_updated(uri)
    return "Told." if is_modern(ctx) or uri in subscribed else "Nobody has subscribed."


@tool(label=STRING)
async def hold(ctx, label):
    """Runs until `release` names it, or it is cancelled."""
    journal.append(f"started {label}")
    try:
        await ctx.session.report_progress(1, None, label)
        while f"released {label}" not in journal:
            await anyio.sleep(0.02)
    except anyio.get_cancelled_exc_class():
        journal.append(f"cancelled {label}")
        raise
    return label


@tool(label=STRING)
async def release(_ctx, label):
    journal.append(f"released {label}")
    return label


@tool()
async def state(ctx):
    session = ctx.request.headers.get("mcp-session-id") if ctx.request else None
    return json.dumps({"journal": journal, "revision": ctx.protocol_version, "session": session})


prompts = {
    "test_simple_prompt": ([], lambda: [text("A simple prompt.")]),
    "test_prompt_with_arguments": (["arg1", "arg2"], lambda arg1, arg2: [text(f"arg1='{arg1}', arg2='{arg2}'")]),
    "test_prompt_with_embedded_resource": (["resourceUri"], lambda resourceUri: [embedded(resourceUri)]),
    "test_prompt_with_image": ([], lambda: [IMAGE]),
    asking.PROMPT: ([], lambda: [text("Answered.")]),
}


def page(key, items, params, size):
    start = int(params.cursor) if params and params.cursor else 0
    more = {"nextCursor": str(start + size)} if start + size < len(items) else {}
    return {key: items[start : start + size], **more}


def build(paged):
    """The conformance suite reads only the first page of a list."""
    size = 2 if paged else 1000

    async def list_tools(_ctx, params):
        return types.ListToolsResult(**page("tools", [described for described, _ in tools.values()], params, size))

    async def list_prompts(_ctx, params):
        listed = [
            {"name": name, "description": name, "arguments": [{"name": key, "required": True} for key in keys]}
            for name, (keys, _) in prompts.items()
        ]
        return types.ListPromptsResult(**page("prompts", listed, params, size))

    async def list_resources(_ctx, params):
        listed = [{"uri": uri, "name": uri, "description": uri} for uri in RESOURCES]
        return types.ListResourcesResult(**page("resources", listed, params, size))

    return Server(
        "fixtures",
        version="1",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_subscribe_resource=subscribe,
        on_unsubscribe_resource=accept,
        on_set_logging_level=accept,
        on_completion=complete,
        on_subscriptions_listen=ListenHandler(bus),
    )


async def call_tool(ctx, params):
    if params.name not in tools:
        raise MCPError(-32602, "no such tool")
    result = await tools[params.name][1](ctx, **(params.arguments or {}))
    if isinstance(result, types.InputRequiredResult):
        return result
    return types.CallToolResult(**({"content": [text(result)]} if isinstance(result, str) else result))


async def get_prompt(_ctx, params):
    if params.name == asking.PROMPT and not params.input_responses:
        return asking.require({"user_context": asking.question("context")})
    content = prompts[params.name][1](**(params.arguments or {}))
    return types.GetPromptResult(messages=[{"role": "user", "content": block} for block in content])


async def list_templates(_ctx, _params):
    return types.ListResourceTemplatesResult(
        resourceTemplates=[{"uriTemplate": "test://template/{id}/data", "name": "t"}]
    )


async def read_resource(_ctx, params):
    filled = {"text": params.uri} if params.uri.startswith("test://template/") else None
    if not (content := RESOURCES.get(params.uri, filled)):
        raise MCPError(-32602, "no such resource", {"uri": params.uri})
    return types.ReadResourceResult(contents=[{"uri": params.uri, **content}])


async def subscribe(_ctx, params):
    subscribed.add(params.uri)
    return types.EmptyResult()


async def accept(_ctx, _params):
    return types.EmptyResult()


async def complete(_ctx, params):
    known = (params.context.arguments if params.context else None) or {}
    return types.CompleteResult(completion={"values": [params.argument.value, *known.values()]})
