"""Telling the user which key goes to which host."""

import os
from urllib.parse import urlsplit

from toolexp.llm.keys import key, variable
from toolexp.llm.model import Model


def route(model: Model) -> str:
    """A line that says which key goes to which host."""
    if model.embedded:
        return f"{model.label}: runs on this machine, with no key"
    if model.endpoint:
        host = urlsplit(model.endpoint).netloc
    else:
        from toolexp.llm.client import default_host

        host = default_host(model)
    if name := variable(model):
        unset = "" if os.environ.get(name, "").strip() else ", but it is not set"
        return f"{model.label}: the key in {name} goes to {host}{unset}"
    if key(model):
        return f"{model.label}: no key goes to {host}"
    return f"{model.label}: any {model.provider} credentials on this machine go to {host}"
