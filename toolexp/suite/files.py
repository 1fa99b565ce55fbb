"""The one place that reads JSON, JSON Lines, TOML, CSV and xlsx files."""

import csv
import io
import json
import tomllib
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from toolexp.errors import InputError
from toolexp.inputs import at
from toolexp.suite.formulas import unguard

MAX_BYTES = 200_000_000
MAX_DEPTH = 64
HEADER_ROWS = 20  # a table's header is looked for in this many rows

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


_NESTS = (dict, list, tuple)
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"holds {size / 1e6:.0f} MB, and the limit is {MAX_BYTES / 1e6:.0f} MB")


def _bytes(path: Path) -> bytes:
    if not path.is_file():
        raise InputError("is a folder, not a file" if path.is_dir() else "no such file")
    _check_size(path.stat().st_size)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def _text(path: Path) -> str:
    data = _bytes(path)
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
        return parse_json(_text(Path(path)))


def read_records(path: str | Path) -> Placed:
    """The lines of a JSON Lines file, or the items of a JSON list, whatever the file's suffix."""
    with at(str(path)):
        found = list(_documents(_text(Path(path))))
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
            table = tomllib.loads(_text(Path(path)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"not valid TOML: {error}") from None
        except RecursionError:
            raise InputError(_TOO_DEEP) from None
        check_depth(table)
    return table


def heading(name: object) -> str:
    """A column's name, without regard to letter case or spacing."""
    return "_".join(str(name).casefold().split())


def read_table(path: str | Path, wanted: Sequence[str]) -> Placed:
    """The rows of a CSV or xlsx file as text, under the first row that has a `wanted` heading."""
    path, names = Path(path), {heading(name) for name in wanted}
    with at(str(path)):
        readings = _sheets(path) if path.suffix.lower() in _EXCEL else _splits(path)
        found = [(*head, sheet, rows) for sheet, rows in readings if (head := _header(rows, names))]
        if not found:
            raise InputError(
                f"found no header row with a {wanted[0]!r} column and a label beside it; "
                'name yours with columns = {query = "…", tool = "…"}'
            )
        if len(sheets := {sheet for _, _, sheet, _ in found}) > 1:
            raise InputError(f"several sheets hold cases ({', '.join(sorted(sheets))}); keep one")
        first, header, _, rows = min(found, key=lambda reading: reading[0])
        return [(f"{path}, row {n}", row) for n, row in _under(header, rows, first + 1)]


_EXCEL = (".xlsx", ".xlsm")
TABLES = (".csv", ".tsv", ".txt", *_EXCEL)


def _header(rows: Iterator[list[str]], names: set[str]) -> tuple[int, list[str]] | None:
    with suppress(InputError):  # quotes make no sense under the wrong separator
        for number, row in enumerate(islice(rows, HEADER_ROWS), 1):
            if names.intersection(map(heading, row)) and sum(map(bool, row)) > 1:
                return number, row
    return None


def _under(
    header: list[str], rows: Iterator[list[str]], first: int
) -> Iterator[tuple[int, Mapping[str, str]]]:
    named = {i: name.strip() for i, name in enumerate(header) if name.strip()}
    if len({heading(name) for name in named.values()}) < len(named):
        raise InputError(f"row {first - 1}: two columns have the same name")
    for number, row in enumerate(rows, first):
        if any(cell.strip() for cell in row[max(named) + 1 :]):
            raise InputError(f"row {number} has more cells than the header; quote text with commas")
        cells = {name: row[i] for i, name in named.items() if i < len(row) and row[i].strip()}
        if cells and row != header:
            yield number, cells


def _splits(path: Path) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """The file's rows under each usual separator. Only the right one shows the header."""
    text = _text(path)
    csv.field_size_limit(MAX_BYTES)
    for separator in ",;\t|":
        yield "", _csv_rows(text, separator)


def _csv_rows(text: str, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield [unguard(cell) for cell in row]
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f'line {line}: a quoted cell does not end at its closing "') from None


def _sheets(path: Path) -> Iterator[tuple[str, Iterator[list[str]]]]:
    import openpyxl

    data = io.BytesIO(_bytes(path))
    try:
        _check_size(sum(part.file_size for part in zipfile.ZipFile(data).infolist()))
        book = openpyxl.load_workbook(data, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError):
        raise InputError("is not an xlsx workbook") from None
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        rows = sheet.iter_rows(values_only=True)
        yield sheet.title, (["" if cell is None else str(cell) for cell in row] for row in rows)
