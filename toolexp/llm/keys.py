"""Which key goes to which host. A grid's api_base gets only the key that the grid names."""

import os
import re
from collections.abc import Mapping

from toolexp.llm.failures import Stop
from toolexp.llm.model import Model

_NO_KEY = "no-key"  # given none, litellm would fall back on the provider's key
_SECRET = re.compile(r"(key|token|secret|password|authorization)(?![a-z])", re.IGNORECASE)
_PROVIDERS = ("openai", "deepseek", "groq", "mistral", "moonshot", "openrouter", "xai", "cerebras")
_VARIABLES = {
    **{provider: (f"{provider.upper()}_API_KEY",) for provider in _PROVIDERS},
    "anthropic": ("ANTHROPIC_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    **dict.fromkeys(["ollama", "ollama_chat"], ("OLLAMA_API_KEY",)),
    "together_ai": ("TOGETHERAI_API_KEY", "TOGETHER_API_KEY", "TOGETHER_AI_API_KEY"),
}


def variable(model: Model) -> str | None:
    """The variable that holds the model's key. None leaves the search to litellm, or sends none."""
    if "api_key_env" in model.table or "api_base" in model.table:
        return model.table.get("api_key_env")
    known = _VARIABLES.get(model.provider, ())
    usual = known or (f"{model.provider.upper()}_API_KEY",)
    needed = known[0] if known and not model.endpoint else None
    return next(filter(os.environ.get, usual), needed)


def key(model: Model) -> str | None:
    """The `api_key` to give litellm. Raises `Stop` when its variable is not set."""
    if name := variable(model):
        if not (value := os.environ.get(name, "").strip()):
            raise Stop(f"the environment variable {name} is not set")
        return value
    keyless = "api_base" in model.table or (model.endpoint and model.provider in _VARIABLES)
    return _NO_KEY if keyless else None


def check_headers(model: Model, headers: Mapping[str, object]) -> None:
    """Some routes log in by themselves, whatever key they are given."""
    if "api_base" in model.table:
        ours = key(model) or _NO_KEY
        given = [str(value) for name, value in headers.items() if value and _SECRET.search(name)]
        if any(ours not in value for value in given):
            raise Stop(f"litellm would send your {model.provider} credentials to the api_base")


def scrub(text: str, named: str | None = None, alike: bool = True) -> str:
    """`text` without the environment's keys, that of the variable `named`, or any `alike`."""
    secrets = [
        value.strip()
        for name, value in os.environ.items()
        if len(value.strip()) >= (4 if name == named else 8)
        and (name == named or _SECRET.search(name))
    ]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[key]")
    return re.sub(r"\b(sk-|AIza|gsk_)[\w*.-]{8,}", "[key]", text) if alike else text
