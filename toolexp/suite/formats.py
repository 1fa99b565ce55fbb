"""The formats that are read, and the well-known ones that are not."""

from collections.abc import Mapping
from typing import Any

from toolexp.errors import InputError

READ = (
    "Tools are read from JSON, JSON Lines or YAML, as OpenAI, Anthropic, Gemini or MCP define them;"
    " cases from those files, CSV or xlsx, each with a `query` or `messages`"
)
# The keys that tell each format.
_NOT_READ = {
    ("openapi",): "OpenAPI",
    ("swagger",): "OpenAPI",
    ("api_list",): "ToolBench",
    ("system", "chat"): "Glaive",
    ("conversations",): "ShareGPT",
}


def refuse_foreign(record: Mapping[str, Any]) -> None:
    """Refuse a record of a format that is not read, by that format's name."""
    for keys, name in _NOT_READ.items():
        if all(key in record for key in keys):
            raise InputError(f"this is the {name} format, which is not read. {READ}")
