"""Telling the user which key goes to which host."""

import os
from urllib.parse import urlsplit

from toolexp.llm.keys import PROVIDERS, key, needs_permission, variable
from toolexp.llm.model import Model

_CLOUDS = {"bedrock": "amazonaws.com", "vertex_ai": "googleapis.com"}


def route(model: Model) -> str:
    """A line that says which key goes to which host."""
    if model.embedded:
        return f"{model.label}: runs on this machine, with no key"
    if request := needs_permission(model):
        return f"{model.label}: {request}"
    host = _host(model)
    if name := variable(model):
        unset = "" if os.environ.get(name, "").strip() else ", but it is not set"
        return f"{model.label}: the key in {name} goes to {host}{unset}"
    if key(model):
        return f"{model.label}: no key goes to {host}"
    return f"{model.label}: any {model.provider} credentials on this machine go to {host}"


def _host(model: Model) -> str:
    if model.endpoint:
        return urlsplit(model.endpoint).netloc
    if model.provider in PROVIDERS:
        return PROVIDERS[model.provider].host
    from toolexp.llm.client import default_host  # slow to import

    return _CLOUDS.get(model.provider) or default_host(model) or "the provider's own API"
