"""Which key goes to which host.

A grid's api_base gets only the key that the grid names. A grid file may be someone else's, so the
key that it names goes to a third party only once the user has allowed that.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from platformdirs import user_config_path

from toolexp.errors import InputError
from toolexp.llm.failures import Stop
from toolexp.llm.model import Model

_NO_KEY = "no-key"  # given none, litellm would fall back on the provider's key
_SECRET = re.compile(r"(key|token|secret|password|authorization)(?![a-z])", re.IGNORECASE)
ALLOW_VARIABLE = "TOOLEXP_ALLOW_KEYS"
"""Holds more allowed pairs, with commas between them."""


class Provider(NamedTuple):
    host: str
    variables: tuple[str, ...]


PROVIDERS = {
    "anthropic": Provider("api.anthropic.com", ("ANTHROPIC_API_KEY",)),
    "cerebras": Provider("api.cerebras.ai", ("CEREBRAS_API_KEY",)),
    "deepseek": Provider("api.deepseek.com", ("DEEPSEEK_API_KEY",)),
    "gemini": Provider("generativelanguage.googleapis.com", ("GEMINI_API_KEY", "GOOGLE_API_KEY")),
    "groq": Provider("api.groq.com", ("GROQ_API_KEY",)),
    "mistral": Provider("api.mistral.ai", ("MISTRAL_API_KEY",)),
    "moonshot": Provider("api.moonshot.ai", ("MOONSHOT_API_KEY",)),
    "ollama": Provider("ollama.com", ("OLLAMA_API_KEY",)),
    "ollama_chat": Provider("ollama.com", ("OLLAMA_API_KEY",)),
    "openai": Provider("api.openai.com", ("OPENAI_API_KEY",)),
    "openrouter": Provider("openrouter.ai", ("OPENROUTER_API_KEY",)),
    "together_ai": Provider(
        "api.together.ai", ("TOGETHERAI_API_KEY", "TOGETHER_API_KEY", "TOGETHER_AI_API_KEY")
    ),
    "xai": Provider("api.x.ai", ("XAI_API_KEY",)),
}


class _NamedByFile(str):
    """A variable's name that a grid file gave. The mark stays on it when its table is copied."""


def from_file(models: Any) -> Any:
    """A file's `[models]` tables, with the variables that they name marked as the file's."""
    if not isinstance(models, Mapping):
        return models
    return {
        key: _NamedByFile(value)
        if key == "api_key_env" and isinstance(value, str)
        else from_file(value)
        for key, value in models.items()
    }


def variable(model: Model) -> str | None:
    """The variable that holds the model's key. None leaves the search to litellm, or sends none."""
    if "api_key_env" in model.table or "api_base" in model.table:
        return model.table.get("api_key_env")
    usual = _usual_variables(model)
    needed = usual[0] if model.provider in PROVIDERS and not model.endpoint else None
    return next(filter(os.environ.get, usual), needed)


def _usual_variables(model: Model) -> tuple[str, ...]:
    known = PROVIDERS.get(model.provider)
    return known.variables if known else (f"{model.provider.upper()}_API_KEY",)


def key(model: Model) -> str | None:
    """The `api_key` to give litellm. Raises `Stop` when it is not set, or not allowed."""
    if request := needs_permission(model):
        raise Stop(request)
    if name := variable(model):
        if not (value := os.environ.get(name, "").strip()):
            raise Stop(f"the environment variable {name} is not set")
        return value
    keyless = "api_base" in model.table or (model.endpoint and model.provider in PROVIDERS)
    return _NO_KEY if keyless else None


def needs_permission(model: Model) -> str | None:
    """What to ask the user, if a grid file would send a key where they have not allowed it."""
    name = model.table.get("api_key_env")
    if not isinstance(name, _NamedByFile) or model.on_this_machine:
        return None
    host = _destination(model)
    if "api_base" not in model.table and name in _usual_variables(model):
        return None
    if any(host == known.host and name in known.variables for known in PROVIDERS.values()):
        return None
    if (pair := f"{name}@{host}") in _allowed():
        return None
    return (
        f"the grid file would send the key in {name} to {host}. If you trust that host with it, "
        f"run `toolexp allow {pair}` once, or in CI pass `--allow-key {pair}`"
    )


def allow(pair: str) -> Path:
    """Remember that grid files may send a key to a host, and return the file that says so."""
    if not re.fullmatch(r"\w+@[^\s@,]+", pair):
        raise InputError("give a variable and a host, such as MY_KEY@llm.example.org")
    path = _allow_list()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        print(pair, file=file)
    return path


def _allow_list() -> Path:
    return user_config_path("toolexp") / "allowed-keys"  # where no project can ship one


def _allowed() -> list[str]:
    saved = path.read_text(encoding="utf-8") if (path := _allow_list()).exists() else ""
    return saved.split() + os.environ.get(ALLOW_VARIABLE, "").replace(",", " ").split()


def _destination(model: Model) -> str:
    """The host. Plain HTTP is spelt out, so that allowing HTTPS does not allow it."""
    if model.endpoint:
        address = urlsplit(model.endpoint)
        return address.netloc if address.scheme == "https" else f"http://{address.netloc}"
    known = PROVIDERS.get(model.provider)
    return known.host if known else model.provider or model.name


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
