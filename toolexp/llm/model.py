"""A model under a label, with its endpoint, limits and prices."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass(frozen=True, eq=False)
class Model:
    label: str
    name: str
    api_base: str | None = None
    concurrency: int = 8
    settings: Mapping[str, Any] = field(default_factory=lambda: {"max_tokens": 4096})

    @classmethod
    def parse(cls, label: str, table: Mapping[str, Any] | None = None) -> "Model":
        """The model of a `[models.LABEL]` table, or with no table the litellm model `label`."""
        table = table or {}
        return cls(label, table.get("model", label), table.get("api_base"))

    @property
    def embedded(self) -> bool:
        return self.name.startswith("local/")

    @cached_property
    def identity(self) -> str:
        return f"{self.name} {self.api_base or ''}"
