"""The apostrophe that keeps a spreadsheet from taking a CSV cell's text for a formula."""

import re
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def guard(value: Any) -> Any:
    """The value as a CSV file should hold it."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unguard(cell: str) -> str:
    """The cell without the apostrophe that `guard` adds."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
