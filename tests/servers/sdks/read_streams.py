"""Reads one streamed answer from each server with the vendor's SDK, which checks each event's type.

Its argument is a JSON list of servers. It prints a JSON list of what it read from each.
"""

import json
import sys

import anthropic
import ollama
import openai

MESSAGES = [{"role": "user", "content": "Hello"}]


def client(kind, server):
    return kind(base_url=server["url"], api_key=server["key"], max_retries=0, _strict_response_validation=True)


def read_anthropic(server):
    messages = client(anthropic.Anthropic, server).messages
    with messages.stream(model=server["model"], max_tokens=1000, messages=MESSAGES) as stream:
        message = stream.get_final_message()
    cached = message.usage.cache_read_input_tokens
    return {
        "text": "".join(block.text for block in message.content if block.type == "text"),
        "calls": [[block.name, block.input] for block in message.content if block.type == "tool_use"],
        "cached": cached,
        "output": message.usage.output_tokens,
    }


def read_responses(server):
    text = ""
    with client(openai.OpenAI, server).responses.stream(model=server["model"], input=MESSAGES) as stream:
        for event in stream:
            if event.type == "error":
                return {"error": event.message}
            if event.type == "response.output_text.delta":
                text = event.snapshot
        response = stream.get_final_response()
    return {
        "text": text,
        "calls": [[item.name, json.loads(item.arguments)] for item in response.output if item.type == "function_call"],
        "cached": response.usage.input_tokens_details.cached_tokens,
        "output": response.usage.output_tokens,
    }


def read_chat(server):
    completions = client(openai.OpenAI, server).chat.completions
    with completions.stream(model=server["model"], messages=MESSAGES, stream_options={"include_usage": True}) as stream:
        completion = stream.get_final_completion()
    message = completion.choices[0].message
    return {
        "text": message.content,
        "calls": [[call.function.name, json.loads(call.function.arguments)] for call in message.tool_calls],
        "cached": completion.usage.prompt_tokens_details.cached_tokens,
        "output": completion.usage.completion_tokens,
    }


def read_ollama(server):
    parts = list(ollama.Client(server["url"]).chat(server["model"], MESSAGES, stream=True))
    calls = [call.function for part in parts for call in part.message.tool_calls or []]
    return {
        "text": "".join(part.message.content for part in parts),
        "calls": [[call.name, call.arguments] for call in calls],
        "output": parts[-1].eval_count,
    }


READERS = {"anthropic": read_anthropic, "openai-responses": read_responses, "openai": read_chat, "ollama": read_ollama}


def read(server):
    try:
        return READERS[server["api"]](server)
    except (anthropic.APIStatusError, ollama.ResponseError) as error:
        return {"error": str(error)}
    except openai.APIResponseValidationError:
        raise
    except openai.APIError as error:
        return {"error": error.message}


print(json.dumps([read(server) for server in json.loads(sys.argv[1])]))
