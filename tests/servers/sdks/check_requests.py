"""Checks requests against the types of the vendor's SDK.

Usage: check_requests.py API FILE. The file has one request on each line. Prints what is wrong, and
then exits with 1.
"""

import json
import sys

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, core_schema

ERRORS_SHOWN = 12

# Ollama's server has these keys in api/types.go, and its Python SDK lacks them. Each is given with the
# key of the list or table that holds it.
ONLY_IN_OLLAMAS_SERVER = {
    "": {"truncate", "shift"},
    "messages": {"tool_call_id"},
    "tool_calls": {"id"},
    "function": {"index"},
    "properties": {"anyOf", "properties", "required"},
}


def tighten(schema):
    """Makes a core schema refuse unknown keys, and check an Iterable at once, not when it is read."""
    if isinstance(schema, list | tuple):
        return type(schema)(map(tighten, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") == "model":
        # The types also admit the SDK's response objects. JSON must not pass as one, since they take any key.
        return core_schema.is_instance_schema(schema["cls"], ref=schema.get("ref"))
    schema = {key: tighten(value) for key, value in schema.items()}
    if schema.get("type") == "generator":
        return {"type": "list", "items_schema": schema["items_schema"]}
    if schema.get("type") == "typed-dict" and schema.get("extra_behavior") != "allow":
        schema["extra_behavior"] = "forbid"
    return schema


def typed_dict_check(params):
    validator = SchemaValidator(tighten(TypeAdapter(params).core_schema))
    return lambda request: errors(lambda: validator.validate_python(request, strict=True))


def errors(validate):
    try:
        validate()
    except ValidationError as error:
        return error.errors()
    return []


def anthropic_check():
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    return typed_dict_check(MessageCreateParamsStreaming)


def responses_check():
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return typed_dict_check(ResponseCreateParamsStreaming)


def chat_check():
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    return typed_dict_check(CompletionCreateParamsStreaming)


def ollama_check():
    from ollama._types import ChatRequest, Message, Options

    # The SDK's own request takes any mapping for these two.
    class Request(ChatRequest):
        messages: list[Message]
        options: Options | None = None

    def is_known_to_server(error):
        *holders, key = [part for part in error["loc"] if isinstance(part, str)]
        holder = "properties" if "properties" in holders else "".join(holders[-1:])
        return error["type"] == "extra_forbidden" and key in ONLY_IN_OLLAMAS_SERVER.get(holder, ())

    def check(request):
        # The SDK holds an image in a model of its own, and sends only the value.
        for message in request.get("messages", []):
            message["images"] = [{"value": image} for image in message.get("images", [])]
        found = errors(lambda: Request.model_validate(request, extra="forbid"))
        return [error for error in found if not is_known_to_server(error)]

    return check


CHECKS = {
    "anthropic": anthropic_check,
    "openai-responses": responses_check,
    "openai": chat_check,
    "ollama": ollama_check,
}


def closest(found):
    """Leaves out the errors of the union members whose `type` or `role` is not the value's."""
    others = {error["loc"][:-1] for error in found if error["loc"][-1] in ("type", "role")}
    near = [error for error in found if not any(error["loc"][: len(other)] == other for other in others)]
    near = [error for error in near if error["type"] != "is_instance_of"]
    return sorted(near or found, key=lambda error: -len(error["loc"]))[:ERRORS_SHOWN]


def main(api, path):
    check = CHECKS[api]()
    with open(path) as file:
        for number, line in enumerate(file, 1):
            if found := check(json.loads(line)):
                for error in closest(found):
                    place = ".".join(str(part)[:40] for part in error["loc"])
                    print(f"request {number}: {place}: {error['msg']}")
                sys.exit(1)


main(*sys.argv[1:])
