"""Providers' words for what went wrong, each with where we found it.

A source is the provider's own text or code, or a thread on GitHub that quotes it. `REPORTED`
marks a wording that we found only in users' logs and programs.
"""

import re
from typing import Literal, NamedTuple

REPORTED = "users' logs"

Meaning = Literal[
    "cut_off",  # the model reached max_tokens
    "wrote_text",  # the provider refuses what the model wrote, which is text
    "wrote_call",  # the same, for a call that it could parse
    "malformed",  # the model wrote something that the provider could not parse
    "credit",
    "daily_quota",
    "bad_key",
    "no_model",
    "unsupported",
    "overflow",
    "filtered",
    "unreachable",
]


class Wording(NamedTuple):
    """A pattern in an error's text, in any case. It may hold for one status or route only."""

    meaning: Meaning
    pattern: str
    source: str
    status: int | None = None
    route: str = ""


def _ollama(pattern: str) -> str:
    """Ollama's words are common ones, so they count only as spelt, and where a message begins."""
    return rf"""(?<=["'])(?-i:{pattern})"""


# Go's JSON errors, less the one for a page of HTML, which comes from a gateway.
_GO_JSON = (
    r"(invalid character (?!\W+<\W+looking for beginning)"
    r"|unexpected end of JSON input|json: cannot unmarshal)"
)
_GO_XML = r"(XML syntax error on line|expected element type \S+ but have)"

# The first that fits decides.
ERRORS = (
    Wording("cut_off", r"could not finish the \w+( call)? because max_tokens", REPORTED),  # OpenAI
    Wording("cut_off", r"max completion tokens reached before generating", REPORTED),  # Groq
    Wording("wrote_text", r"but model did not call a tool", REPORTED),  # Groq
    Wording("wrote_text", r"json_validate_failed", REPORTED),  # Groq
    Wording("wrote_call", r"tool call validation failed", "ItzCrazyKns/Vane#980"),  # Groq
    Wording("wrote_call", r"is none, but model called a tool", REPORTED),  # Groq
    Wording("malformed", r"tool_use_failed", "groq/groq-typescript#28"),
    Wording("malformed", r"output_parse_failed", REPORTED),  # Groq
    Wording("malformed", r"model produced invalid content", REPORTED),  # OpenAI
    Wording("malformed", r"(?-i:MALFORMED_(FUNCTION_CALL|RESPONSE))", "litellm's Gemini route"),
    Wording("malformed", r"error parsing tool call", "ollama/ollama#17638"),
    Wording("malformed", _ollama(_GO_XML), "ollama/ollama#12380, continuedev/continue#10896", 500),
    Wording("malformed", _ollama(f"failed to parse XML: {_GO_XML}"), REPORTED, 500),
    Wording("malformed", _ollama(f"failed to parse JSON: {_GO_JSON}"), "ollama/ollama#14492", 500),
    Wording("malformed", _ollama(r"tool \\?'\S+' not found"), "Ollama's ministral.go", 500),
    # Ollama's parsers pass on Go's own JSON errors. From a gateway, those are about its upstream.
    Wording("malformed", _ollama(_GO_JSON), "ollama/ollama#17647", 500, "ollama"),
    Wording("malformed", r"failed to parse (\S+ )?tool call", "ollama/ollama#17723"),
    Wording("malformed", r"failed to parse input at pos", REPORTED),  # llama.cpp
    Wording("malformed", r"output that does not match the expected", REPORTED),  # llama.cpp
    Wording("malformed", r"invalid sequence as part of tooluse", REPORTED),  # Bedrock
    Wording("credit", r"insufficient_quota", "openai-python"),
    Wording("credit", r"insufficient[_ ](balance|credits)", "no source"),  # DeepSeek, OpenRouter
    Wording("credit", r"billing_hard_limit", REPORTED),  # OpenAI
    Wording("credit", r"exceeded_current_quota", REPORTED),  # Moonshot
    Wording("credit", r"credit balance is too low", REPORTED),  # Anthropic
    Wording("credit", r"specified (\w+ )?api usage limits", REPORTED),  # Anthropic
    Wording("credit", r"credits are depleted|exceeded its (\w+ )?spending cap", REPORTED),  # Gemini
    Wording("daily_quota", r"per[ _-]?day|\blimit: 0\b", "UKGovernmentBEIS/inspect_ai#5526", 429),
    Wording("bad_key", r"api key expired|api_key_invalid", REPORTED),  # Gemini
    Wording("no_model", r"model_not_found|model_decommissioned", REPORTED),  # OpenAI, Groq
    Wording("no_model", r"model not exist", REPORTED),  # DeepSeek
    Wording("no_model", r"not a valid model", REPORTED),  # OpenRouter
    Wording("no_model", r"invalid model", REPORTED),  # Mistral
    Wording("no_model", r"model identifier is invalid", "litellm's exception mapping"),  # Bedrock
    Wording("no_model", r"llm provider not provided", "litellm's get_llm_provider"),
    # litellm takes this limit of OpenAI's on a tool's text for an overflow.
    Wording("unsupported", r"tools\[\d+\]\S* string too long", REPORTED),
    Wording("unsupported", r"no endpoints found that", REPORTED, 404),  # OpenRouter
    Wording("overflow", r"context_length_exceeded", REPORTED),  # OpenAI
    Wording("overflow", r"exceeds the (available )?context", REPORTED),  # llama.cpp, Ollama
    Wording("overflow", r"longer than the context", REPORTED),  # Ollama
    Wording("overflow", r"maximum context length", REPORTED),  # Mistral, vLLM
    Wording("filtered", r"moderation", REPORTED, 403),  # OpenRouter
    Wording("unreachable", r"connection error", "openai-python's _exceptions.py"),
    Wording("unreachable", r"cannot connect|server disconnected", "aiohttp's client_exceptions.py"),
    Wording("unreachable", r"connection (refused|reset)", "the C library's strerror"),
)

# Why a reply ended, in lower case. The source is litellm's map of finish reasons, with
# Bedrock's `malformed_` reasons, the statuses of OpenAI's Responses, vLLM's `abort` and
# DeepSeek's `insufficient_system_resource`. A reason that is in no group is not clean.
CLEAN_STOPS = ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed")
CALL_STOPS = ("tool_calls", "tool_call", "tool_use", "function_call")
LENGTH_STOPS = ("length", "max_tokens", "max_output_tokens", "model_length")
# A reason with a word for failing in it is the service's, unless it speaks of what the model wrote.
BROKEN_STOP = re.compile(
    r"^(?!.*(tool|call|pars)).*(error|fail|abort|cancel|interrupt|timed?_?out|deadline"
    r"|insufficient|unavailable|load|in_progress|queued)"
)
MALFORMED_STOP = re.compile(r"malformed_|unexpected_tool_call|too_many_tool_calls")


def meaning(text: str, status: int, route: str) -> Meaning | None:
    """What the text of an error means, if we know."""
    for wording in ERRORS:
        applies = wording.status in (None, status) and route.startswith(wording.route)
        if applies and re.search(wording.pattern, text, re.IGNORECASE):
            return wording.meaning
    return None
