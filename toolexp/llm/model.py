"""A model under a label, with its endpoint, limits and prices."""

import ipaddress
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from toolexp.errors import InputError, unknown
from toolexp.inputs import at
from toolexp.local import catalog

MAX_TOKENS = 4096
_NUMBER = (int, float)
_OWN = {
    **dict.fromkeys(["model", "api_base", "api_key_env", "version"], str),
    **{"concurrency": int, "retries": int, "rpm": _NUMBER, "timeout": _NUMBER, "prices": Mapping},
}
_ROUTING = ("api_version", "aws_region_name", "vertex_location", "vertex_project")
# An allow-list, since litellm also has parameters that run code, fake replies or drop settings.
_SETTINGS = {
    **dict.fromkeys(["max_tokens", "num_ctx", "seed", "top_k", "top_logprobs"], int),
    **dict.fromkeys(["temperature", "top_p", "min_p", "repeat_penalty"], _NUMBER),
    **dict.fromkeys(["frequency_penalty", "presence_penalty", "repetition_penalty"], _NUMBER),
    **dict.fromkeys(["reasoning_effort", "verbosity", "user", "service_tier"], str),
    **dict.fromkeys(["thinking", "extra_body", "logit_bias"], Mapping),
    **dict.fromkeys(["stop", "safety_settings"], list),
    "logprobs": bool,
}
_SYNONYMS = {
    "num_retries": "retries",
    "max_retries": "retries",
    "request_timeout": "timeout",
    "max_completion_tokens": "max_tokens",
}
_PER_TOKEN = {"input_cost_per_token": "input", "output_cost_per_token": "output"}
_KINDS: dict[object, str] = {
    str: "text",
    int: "a whole number",
    _NUMBER: "a number",
    bool: "true or false",
    list: "a list",
    Mapping: "a table",
}
_RESERVED = re.compile(
    r"models?|messages|input|contents|tools|tool_?(choice|config)|stream|n|max_\w*tokens"
    r"|parallel_tool_calls|\w*fallbacks|route|mock_\w+|\w*drop_params|api_?(key|base)",
    re.IGNORECASE,
)
_SELF_HOSTED = ("hosted_vllm", "lm_studio", "llamafile", "openai_like", "litellm_proxy")


class Prices(NamedTuple):
    """Dollars per million tokens. `cached` and `cache_write` are for the provider's cache."""

    input: float
    output: float
    cached: float
    cache_write: float


@dataclass(frozen=True, eq=False)
class Model:
    """Make one with `Model.parse`. `endpoint` is None for the provider's own address."""

    label: str
    name: str
    table: Mapping[str, Any]
    endpoint: str | None
    settings: Mapping[str, Any]
    prices: Prices | None
    concurrency: int
    rpm: float | None
    retries: int
    timeout: float

    @classmethod
    def parse(cls, label: str, table: Mapping[str, Any] | None = None) -> "Model":
        """The model of a `[models.LABEL]` table, or with no table the litellm model `label`."""
        with at(f"model {label!r}"):
            if not isinstance(table, Mapping | None):
                raise InputError("must be a table with a `model` key")
            table = _in_our_words(table or {})
            name = table.get("model", label)
            embedded = _provider(str(name)) == "local"
            _check(name, table, embedded)
            settings = {k: v for k, v in table.items() if k not in _OWN and k not in _ROUTING}
            flex = table.get("service_tier") == "flex"  # for which OpenAI advises 15 minutes
            return cls(
                label,
                name,
                table,
                endpoint=None if embedded else _endpoint(name, table),
                settings=(catalog.DEFAULTS if embedded else {"max_tokens": MAX_TOKENS}) | settings,
                prices=_prices(table["prices"]) if "prices" in table else None,
                concurrency=1 if embedded else table.get("concurrency", 8),
                rpm=table.get("rpm"),
                retries=0 if embedded else table.get("retries", 6),
                timeout=table.get("timeout", 900 if flex else 300),
            )

    @cached_property
    def provider(self) -> str:
        """litellm's name for the route, or "" where the model's name does not tell."""
        return _provider(self.name)

    @property
    def embedded(self) -> bool:
        return self.provider == "local"

    @cached_property
    def on_this_machine(self) -> bool:
        """Whether the endpoint is a loopback address."""
        host = urlsplit(self.endpoint or "").hostname or ""
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return host == "localhost"
        return address.is_loopback or address.is_unspecified

    @cached_property
    def routing(self) -> dict[str, str]:
        """litellm parameters that choose a deployment rather than shape the request."""
        return {key: self.table[key] for key in _ROUTING if key in self.table}

    @cached_property
    def identity(self) -> str:
        """All about the model that can change a reply, apart from `settings`."""
        name = catalog.identity(self.name) if self.embedded else self.name
        more = {"at": self.endpoint, "version": self.table.get("version"), **self.routing}
        return " ".join([name, *(f"{key}={value!r}" for key, value in more.items() if value)])


def _provider(name: str) -> str:
    if "/" in name:
        return name.partition("/")[0]
    if re.match(r"gpt-|chatgpt-|o\d|ft:", name):
        return "openai"
    return "anthropic" if name.startswith("claude") else ""


def _in_our_words(given: Mapping[str, Any]) -> dict[str, Any]:
    """The table, with litellm's spellings of our own keys translated."""
    pairs = [(_SYNONYMS.get(key, key), given[key]) for key in given if key not in _PER_TOKEN]
    if rates := {ours: given[key] for key, ours in _PER_TOKEN.items() if key in given}:
        if not all(type(rate) in _NUMBER for rate in rates.values()):
            raise InputError("a cost per token must be a number")
        pairs.append(("prices", {name: rate * 1e6 for name, rate in rates.items()}))
    table = {}
    for key, value in pairs:
        if key in table:
            raise InputError(f"{key} is given twice, under different names")
        table[key] = [value] if key == "stop" and isinstance(value, str) else value
    return table


def _check(name: object, table: dict[str, Any], embedded: bool) -> None:
    kinds: dict[str, Any] = _OWN | dict.fromkeys(_ROUTING, str) | _SETTINGS
    if embedded:
        kinds = {key: kinds.get(key, str) for key in ("model", "version", "examples", *_SETTINGS)}
        kinds = {key: kinds[key] for key in kinds if key in _OWN or key in catalog.SETTINGS}
    if "api_key" in table:
        raise InputError("a key must not be in a grid; name its variable with api_key_env")
    for key, value in table.items():
        if key not in kinds:
            raise InputError(unknown("key", key, kinds))
        if not isinstance(value, kinds[key]) or isinstance(value, bool) != (kinds[key] is bool):
            raise InputError(f"{key} must be {_KINDS[kinds[key]]}")
        if key in ("concurrency", "rpm", "timeout", "max_tokens", "num_ctx") and not value > 0:
            raise InputError(f"{key} must be above 0")
        if key in ("retries", "temperature") and not value >= 0:
            raise InputError(f"{key} must not be negative")
        # These become part of the address that the provider's key is sent to.
        if key in _ROUTING and not re.fullmatch(r"[\w-]+", value):
            raise InputError(f"{key} may hold only letters, digits and hyphens")
    if not isinstance(name, str) or not name or re.search(r"://|\s", name):
        raise InputError("the name must be a litellm model such as 'openai/gpt-6-luna'")
    if embedded and name not in catalog.MODELS:
        raise InputError(unknown("embedded model", name, catalog.MODELS))
    if not re.fullmatch(
        r"[A-Z_][A-Z0-9_]*|[a-z_][a-z0-9_]{0,23}", table.get("api_key_env", "unset")
    ):
        raise InputError("api_key_env must be the name of a variable, such as MY_KEY, not a key")
    if taken := next(filter(_RESERVED.fullmatch, table.get("extra_body", {})), None):
        raise InputError(f"extra_body must not set {taken!r}")
    try:
        text = json.dumps(table)
    except TypeError as error:
        raise InputError(f"the table must hold plain JSON values: {error}") from None
    if "os.environ/" in text:
        raise InputError("'os.environ/' is not read; name a key's variable with api_key_env")


def _endpoint(name: str, table: dict[str, Any]) -> str | None:
    """The address from the table, or from the variables that litellm would read."""
    provider = _provider(name)
    stems = (provider.upper(), provider.partition("_")[0].upper())
    variables = [f"{stem}_{end}" for stem in stems for end in ("BASE_URL", "API_BASE")]
    if provider == "bedrock":
        variables.append("AWS_BEDROCK_RUNTIME_ENDPOINT")
    default = "http://localhost:11434" if provider.startswith("ollama") else None
    url = table.get("api_base", next(filter(None, map(os.environ.get, variables)), default))
    if url is None:
        if provider in _SELF_HOSTED:  # litellm would send the request to OpenAI
            raise InputError(f"{provider} needs an api_base, such as 'http://127.0.0.1:8000/v1'")
        return None
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?(/[^\s?#]*)?", url):
        raise InputError(
            "api_base must look like 'http://127.0.0.1:8000/v1', with no password or query"
        )
    return str(url).rstrip("/")


def _prices(table: Mapping[str, Any]) -> Prices:
    for key, value in table.items():
        if key not in Prices._fields:
            raise InputError(unknown("price", key, Prices._fields))
        if isinstance(value, bool) or not isinstance(value, _NUMBER) or not 0 <= value < 1e6:
            raise InputError(f"prices.{key} must be a number of dollars per million tokens")
    if not {"input", "output"} <= table.keys():
        raise InputError("prices needs `input` and `output`, in dollars per million tokens")
    return Prices(**{"cached": table["input"], "cache_write": table["input"], **table})
