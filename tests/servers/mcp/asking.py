"""The conformance suite's tools that ask the client for something. The gateway relays none of this."""

import mcp_types as types
from mcp import MCPError

PROMPT = "test_input_required_result_prompt"
STRING = {"type": "string"}
SAMPLING = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": {"type": "text", "text": "Hello?"}}], "maxTokens": 100},
}
ROOTS = {"method": "roots/list", "params": {}}
CHOICES = ["option1", "option2", "option3"]
TITLED = [{"const": f"value{n}", "title": f"Value {n}"} for n in (1, 2, 3)]


def question(field, kind="string"):
    schema = {"type": "object", "properties": {field: {"type": kind}}, "required": [field]}
    return {"method": "elicitation/create", "params": {"message": f"{field}?", "requestedSchema": schema}}


def require(requests, state=None):
    return types.InputRequiredResult(inputRequests=requests, requestState=state)


def rounds(*steps, stateful=False):
    """A tool of 2026-07-28 that asks for each of `steps` in turn."""

    async def run(ctx):
        state, answers = ctx.params.get("requestState", "0"), ctx.params.get("inputResponses") or {}
        if state not in map(str, range(len(steps))):
            raise MCPError(-32602, "the state is not ours")
        step = int(state) + (steps[int(state)].keys() <= answers.keys())
        return require(steps[step], str(step) if stateful else None) if step < len(steps) else f"state-ok {answers}"

    return run, {}


def elicits(**fields):
    async def run(ctx, message="Well?"):
        schema = {"type": "object", "properties": fields}
        answer = await ctx.session.elicit_form(message, schema, related_request_id=ctx.request_id)
        return f"Elicitation completed: action={answer.action}, content={answer.content}"

    return run, {"message": STRING}


async def samples(ctx, prompt):
    message = types.SamplingMessage(role="user", content={"type": "text", "text": prompt})
    answer = await ctx.session.create_message([message], max_tokens=100, related_request_id=ctx.request_id)
    return f"LLM response: {answer.content.text}"


async def needs_sampling(ctx):
    if not ctx.session.client_capabilities.sampling:
        raise MCPError(-32021, "this needs sampling", {"requiredCapabilities": {"sampling": {}}})
    return "Sampling is offered."


async def asks_what_is_offered(ctx):
    offered = ctx.session.client_capabilities
    possible = {"sampling": SAMPLING, "elicitation": question("name")}
    requests = {kind: request for kind, request in possible.items() if getattr(offered, kind) is not None}
    return require(requests) if requests else "Nothing is offered."


NAME, CONFIRM = {"user_name": question("name")}, {"confirm": question("ok", "boolean")}
TOOLS = {
    "test_sampling": (samples, {"prompt": STRING}),
    "test_elicitation": elicits(username=STRING, email=STRING),
    "test_elicitation_sep1034_defaults": elicits(
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
    "test_elicitation_sep1330_enums": elicits(
        untitledSingle={"type": "string", "enum": CHOICES},
        titledSingle={"type": "string", "oneOf": TITLED},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": CHOICES},
        untitledMulti={"type": "array", "items": {"type": "string", "enum": CHOICES}},
        titledMulti={"type": "array", "items": {"anyOf": TITLED}},
    ),
    "test_missing_capability": (needs_sampling, {}),
    "test_streaming_elicitation": rounds(NAME),
    "test_input_required_result_elicitation": rounds(NAME),
    "test_input_required_result_sampling": rounds({"capital_question": SAMPLING}),
    "test_input_required_result_list_roots": rounds({"client_roots": ROOTS}),
    "test_input_required_result_request_state": rounds(CONFIRM, stateful=True),
    "test_input_required_result_tampered_state": rounds(CONFIRM, stateful=True),
    "test_input_required_result_multiple_inputs": rounds(
        {**NAME, "greeting": SAMPLING, "client_roots": ROOTS}, stateful=True
    ),
    "test_input_required_result_multi_round": rounds(
        {"step1": question("name")}, {"step2": question("color")}, stateful=True
    ),
    "test_input_required_result_capabilities": (asks_what_is_offered, {}),
}
