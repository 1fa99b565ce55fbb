"""Reading JSON, JSON Lines and TOML files, within limits of size and depth."""

import io
import json
import tomllib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from toolexp.errors import InputError
from toolexp.inputs import at

MAX_BYTES = 200_000_000
MAX_DEPTH = 64
_NESTS = (dict, list, tuple)
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"

Placed = list[tuple[str, Any]]
"""Values, each after the place that it came from, such as `cases.csv, row 3`."""


def check_depth(value: Any) -> None:
    """Refuse a value that is nested more than MAX_DEPTH deep."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        inner = (v.values() if isinstance(v, dict) else v for v in level if isinstance(v, _NESTS))
        if not (level := [item for items in inner for item in items]):
            return
    raise InputError(_TOO_DEEP)


def check_size(size: int) -> None:
    """Refuse more than MAX_BYTES."""
    if size > MAX_BYTES:
        raise InputError(f"holds {size / 1e6:.0f} MB, and the limit is {MAX_BYTES / 1e6:.0f} MB")


def read_bytes(path: Path) -> bytes:
    """What a file holds. Errors leave it to the caller to name the file."""
    if not path.is_file():
        raise InputError("is a folder, not a file" if path.is_dir() else "no such file")
    check_size(path.stat().st_size)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def read_text(path: Path) -> str:
    """Like `read_bytes`, decoded."""
    data = read_bytes(path)
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from None


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        twice = next(a for a, b in pairwise(keys) if a == b)
        raise InputError(f"the key {twice!r} appears twice in one object")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_once)


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in `text`, after the line on which it starts."""
    line, start, end = 1, 0, 0
    while (end := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
        line, start = line + text.count("\n", start, end), end
        try:
            value, end = _DECODER.raw_decode(text, start)
            check_depth(value)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            near = text[max(error.pos - 20, 0) : error.pos + 20]
            raise InputError(f"{place}: not valid JSON ({error.msg}) near {near!r}") from None
        except (RecursionError, ValueError) as error:
            why = _TOO_DEEP if isinstance(error, RecursionError) else error
            raise InputError(f"line {line}: {why}") from None
        yield line, value


def parse_json(text: str) -> Any:
    """The one JSON value in `text`."""
    values = [value for _, value in _documents(text)]
    if len(values) != 1:
        raise InputError(f"expected one JSON value, found {len(values)}")
    return values[0]


def read_json(path: str | Path) -> Any:
    """The one JSON value in a file."""
    with at(str(path)):
        return parse_json(read_text(Path(path)))


def read_records(path: str | Path) -> Placed:
    """The lines of a JSON Lines file, or the items of a JSON list, whatever the file's suffix."""
    with at(str(path)):
        found = list(_documents(read_text(Path(path))))
    if len(found) == 1 and isinstance(found[0][1], list):
        return numbered(found[0][1], f"{path}, item")
    return [(f"{path}, line {line}", value) for line, value in found]


def numbered(values: Iterable[Any], label: str) -> Placed:
    """Place each value by its number, from 1."""
    return [(f"{label} {number}", value) for number, value in enumerate(values, 1)]


def read_toml(path: str | Path) -> dict[str, Any]:
    """The table in a TOML file."""
    with at(str(path)):
        try:
            table = tomllib.loads(read_text(Path(path)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"not valid TOML: {error}") from None
        except RecursionError:
            raise InputError(_TOO_DEEP) from None
        check_depth(table)
    return table
