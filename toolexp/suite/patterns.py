r"""Patterns such as `[\w-.]`, which servers run and JSON Schema's strict dialect forbids."""

import json
from typing import Any

import jsonschema_rs
import regex

KEYWORD = "lenientPattern"


def is_strict(pattern: str) -> bool:
    """Whether the validator takes the pattern itself."""
    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern})
    except ValueError:
        return False
    return True


class Lenient:
    """A keyword for the validator that is checked like `pattern`, by a lenient engine."""

    def __init__(self, parent_schema: Any, value: str, schema_path: Any) -> None:
        try:
            self._pattern = regex.compile(value, regex.ASCII)
        except regex.error as error:
            raise ValueError(f"{value!r} is not a regular expression: {error}") from None

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self._pattern.search(instance, timeout=1):
            raise ValueError(f'{json.dumps(instance)} does not match "{self._pattern.pattern}"')
