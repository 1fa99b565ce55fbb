"""Write a table for a spreadsheet, a post or a paper. Text stays text in each of them."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from toolexp.errors import InputError, unknown
from toolexp.suite.formulas import guard

if TYPE_CHECKING:
    from datasets import Dataset

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # or `\\` would take them
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
}


def export(table: pd.DataFrame, path: str | Path) -> Path:
    """Write `table` as .csv, .parquet, .md or .tex, by the suffix of `path`."""
    path = Path(path)
    data = encode(table, path.suffix.lower())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def encode(table: pd.DataFrame, suffix: str) -> bytes:
    """The bytes of `table` in the format of `suffix`. A named index becomes columns."""
    writers = {".csv": _csv, ".parquet": _parquet, ".md": _markdown, ".tex": _latex}
    if suffix not in writers:
        raise InputError(unknown("table format", suffix, writers))
    return writers[suffix](table.reset_index(drop=not any(table.index.names)))


def to_dataset(trials: pd.DataFrame) -> "Dataset":
    """The table as a Hugging Face `datasets.Dataset`."""
    from datasets import Dataset

    plain = trials.astype(dict.fromkeys(trials.select_dtypes("category"), object))
    return Dataset.from_pandas(_one_type_each(plain), preserve_index=False)


def printed(table: pd.DataFrame) -> tuple[list[list[str]], list[bool]]:
    """The header and rows as a reader should see them, and which columns align right."""
    rows: list[Any] = [table.columns, *table.astype(object).itertuples(index=False)]
    numeric = [dtype.kind in "iuf" for dtype in table.dtypes]
    return [[_show(value) for value in row] for row in rows], numeric


def _show(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float):
        value = round(value, 12) + 0.0  # no rounding noise, and no negative zero
        size = abs(value)
        style = ",.0f" if size >= 100 else ".2g" if 0 < size < 0.005 else ".3f"
        return format(value, style).replace("-", "−")
    return " ".join(str(value).split())


def _csv(table: pd.DataFrame) -> bytes:
    safe = table.rename(columns=guard)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(place, [guard(value) for value in table.iloc[:, place]])
    # Ten digits hide the last-bit differences between processors. Excel needs the BOM.
    text = safe.to_csv(index=False, lineterminator="\r\n", float_format="%.10g")
    return text.encode("utf-8-sig", "backslashreplace")


def _parquet(table: pd.DataFrame) -> bytes:
    return _one_type_each(table).to_parquet(index=False)


def _one_type_each(table: pd.DataFrame) -> pd.DataFrame:
    """Arrow refuses a column that mixes text with other values, so those become text."""
    kinds = {name: pd.api.types.infer_dtype(table[name]) for name in table}
    mixed = [
        name
        for name, kind in kinds.items()
        if kind in ("mixed", "mixed-integer") and any(isinstance(v, str) for v in table[name])
    ]
    return table.astype(dict.fromkeys(mixed, "string"))


def _markdown(table: pd.DataFrame) -> bytes:
    rows, numeric = printed(table)
    rows = [[escape_markdown(cell) for cell in row] for row in rows]
    rows.insert(1, ["--:" if right else ":--" for right in numeric])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows).encode()


def escape_markdown(text: str) -> str:
    """`text` as Markdown that shows it as it is, on one line."""
    text = " ".join(text.split())
    escaped = re.sub(r"[\\`*_\[\]|$~&]", r"\\\g<0>", text)
    return escaped.replace("<", "&lt;").replace(">", "&gt;")


def _latex(table: pd.DataFrame) -> bytes:
    rows, numeric = printed(table)
    escapes = str.maketrans(_LATEX)
    header, *body = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in rows)
    begin = r"\begin{tabular}{" + "".join("r" if right else "l" for right in numeric) + "}"
    lines = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines).encode()
