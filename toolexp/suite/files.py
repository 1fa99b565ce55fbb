"""Reading JSON, JSON Lines, YAML and TOML files, within limits of size and depth."""

import io
import json
import re
import tomllib
import warnings
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from toolexp.errors import InputError
from toolexp.inputs import at
from toolexp.suite import formats

MAX_BYTES = 200_000_000
MAX_DEPTH = 64
MAX_VALUES = 10_000_000  # on one level, which YAML's aliases can fill from a small file
_NESTS = (dict, list, tuple)
_FENCED = re.compile(r"\A```\w*(\n.*\n)```\s*\Z", re.DOTALL)
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"

Placed = list[tuple[str, Any]]
"""Values, each after the place that it came from, such as `cases.csv, row 3`."""


def check_depth(value: Any) -> None:
    """Refuse a value that is nested more than MAX_DEPTH deep."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        inner = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, _NESTS)]
        if sum(map(len, inner)) > MAX_VALUES:
            raise InputError(f"holds more than {MAX_VALUES:,} values, which is the limit")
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
    """Like `read_bytes`, decoded, and without the code fence that a chat puts round a file."""
    data = read_bytes(path)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = _western(data, path)
    return _FENCED.sub(r"\1", io.StringIO(text, newline=None).read())


def _western(data: bytes, path: Path) -> str:
    """Windows-1252, as in Excel's plain CSV. Other code pages can pass for it, so say so."""
    from charset_normalizer import from_bytes

    remedy = "save it as UTF-8 (in Excel, 'CSV UTF-8')"
    # The library is not offered UTF-8 too, since it takes some valid UTF-8 for Windows-1252.
    if (found := from_bytes(data, cp_isolation=["cp1252"]).best()) is None:
        raise InputError(f"is neither Unicode nor Windows-1252 text; {remedy}. {formats.READ}")
    sample = next((word for word in str(found).split() if not word.isascii()), "")
    message = f"{path} was read as Windows-1252. If {sample[:40]!r} is wrong, {remedy}"
    warnings.warn(message, stacklevel=1)
    return str(found)


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        twice = next(a for a, b in pairwise(keys) if a == b)
        raise InputError(f"the key {twice!r} appears twice in one object")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_once)
# The first group is what stays: strings whole, and everything after an unclosed quote or comment.
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_COMMENT = re.compile(rf'//[^\n]*|/\*.*?\*/|((?:{_STRING}|[^"/]++)++|.+)', re.DOTALL)
_TRAILING_COMMA = re.compile(rf'((?:{_STRING}|[^",]++|,(?!\s*+[\]}}]))++|".*)|,', re.DOTALL)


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


def _uncommented(text: str) -> str:
    """JSON with spaces for its comments and trailing commas, so that errors keep their place."""
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
    return text


def _values(path: Path) -> list[tuple[int, Any]]:
    """Each value in a JSON or YAML file, after the line on which it starts."""
    text = read_text(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        if not re.match(r"\s*(?:[\[{]|\Z)", text := _uncommented(text)):
            raise InputError(f"starts with {text.strip()[:20]!r}, so is not JSON. {formats.READ}")
        return list(_documents(text))
    from toolexp.suite import yaml_text

    try:
        found = yaml_text.documents(text)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    for _, value in found:
        check_depth(value)
    return found


def _only(found: list[tuple[int, Any]]) -> Any:
    if len(found) != 1:
        raise InputError(f"expected one JSON value, found {len(found)}")
    return found[0][1]


def parse_json(text: str) -> Any:
    """The one JSON value in `text`."""
    return _only(list(_documents(text)))


def read_json(path: str | Path) -> Any:
    """The one value in a JSON or YAML file."""
    with at(str(path)):
        return _only(_values(Path(path)))


def read_records(path: str | Path) -> Placed:
    """The lines of a JSON Lines file, or the items of a JSON or YAML list."""
    with at(str(path)):
        found = _values(Path(path))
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
