"""Tool definitions from typed Python functions."""

import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, cast

import docstring_parser
from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from toolexp.errors import InputError


class _Untitled(GenerateJsonSchema):
    """Arguments go by name, and carry no titles, which would only repeat that name."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def arguments_schema(self, schema: Any) -> dict[str, Any]:
        return self.kw_arguments_schema(schema["arguments_schema"], schema.get("var_kwargs_schema"))


def define(function: Callable[..., Any]) -> dict[str, Any]:
    """A definition from the function's name, type hints and docstring."""
    if not isinstance(function, FunctionType | MethodType):
        raise InputError(f"{function!r} is not a function")
    try:
        schema = TypeAdapter(cast(Any, function)).json_schema(schema_generator=_Untitled)
    except (PydanticUserError, NameError) as error:
        why = str(error).splitlines()[0]
        raise InputError(f"the type hints of {function.__name__} are not JSON: {why}") from None
    if schema.get("additionalProperties") is False:
        del schema["additionalProperties"]
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    for parameter in doc.params:
        if parameter.description and parameter.arg_name in schema["properties"]:
            schema["properties"][parameter.arg_name].setdefault(
                "description", parameter.description
            )
    description = (doc.description or "").strip()
    if doc.returns and doc.returns.description:
        description += f"\nReturns: {doc.returns.description}"
    return {"name": function.__name__, "description": description.strip(), "parameters": schema}
