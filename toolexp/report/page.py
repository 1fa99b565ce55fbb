"""The report: one HTML page that needs no other file, no script and no network."""

import base64
import io
from html import escape
from typing import Any

import pandas as pd
from PIL import Image

from toolexp import plot
from toolexp.report.exhibits import Exhibit
from toolexp.report.tables import printed

MAX_ROWS = 120
HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>How models choose tools</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 56rem;
  margin: 3rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { margin-bottom: .5rem }
h2 { margin: 3.5rem 0 .25rem; padding-top: 1rem; border-top: 2px solid #222 }
h3 { margin: 2.5rem 0 .25rem }
a, summary { color: #0072B2; cursor: pointer }
nav a { margin-right: 1.25rem; display: inline-block }
p, summary { font-size: .875rem; margin: .25rem 0 .75rem }
p { color: #555 }
img { width: 100%; max-width: 50rem }
.table { overflow-x: auto }
table { border-collapse: collapse; font-size: .8125rem; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .5rem; text-align: left; vertical-align: top;
  border-bottom: 1px solid #e4e4e4 }
th { border-bottom-color: #222 }
.r { text-align: right }
</style>
<h1>How models choose tools</h1>
"""


def page(sections: dict[str, str], claims: pd.DataFrame | None) -> bytes:
    """The whole page, from each grid's `section`."""
    parts = list(sections.items())
    if claims is not None:
        parts.insert(0, ("Claims", _table(claims)))
    links = "".join(f'<a href="#s{i}">{escape(name)}</a>' for i, (name, _) in enumerate(parts))
    body = (f'<h2 id="s{i}">{escape(name)}</h2>\n{html}' for i, (name, html) in enumerate(parts))
    return "\n".join([HEAD, f"<nav>{links}</nav>", *body, "</html>\n"]).encode()


def section(run: dict[str, Any], trials: pd.DataFrame, exhibits: list[Exhibit]) -> str:
    """One grid: where its results came from, then each exhibit."""
    versions = run.get("versions") or {}
    facts = {
        "Answered by": ", ".join(map(str, run.get("served") or [])),
        "Suite": run.get("suite"),
        "Recorded with": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }
    about = f"{len(trials):,} trials of {trials['case'].nunique():,} cases."
    about += "".join(f" {name} {value}." for name, value in facts.items() if value)
    return "\n".join([f"<p>{escape(about)}</p>", *map(_exhibit, exhibits)])


def _exhibit(exhibit: Exhibit) -> str:
    title, caption = escape(exhibit.name.replace("_", " ").capitalize()), escape(exhibit.caption)
    top, numbers = f"<h3>{title}</h3>\n<p>{caption}</p>\n", _table(exhibit.table)
    if exhibit.figure is None:
        return top + numbers
    # A palette image is a fraction of the size of the full PNG or the SVG.
    small = io.BytesIO()
    full = Image.open(io.BytesIO(plot.render(exhibit.figure, ".png", 200))).convert("RGB")
    full.quantize(64, Image.Quantize.MAXCOVERAGE).save(small, "png")
    source = "data:image/png;base64," + base64.b64encode(small.getvalue()).decode()
    image = f'<img alt="{title}" src="{source}">'
    return f"{top}{image}\n<details><summary>The numbers</summary>{numbers}</details>"


def _table(table: pd.DataFrame) -> str:
    rows, numeric = printed(table.head(MAX_ROWS))
    classes = [" class=r" * right for right in numeric]
    lines = [
        "<tr>" + "".join(f"<{tag}{c}>{escape(cell)}" for cell, c in zip(row, classes, strict=True))
        for tag, row in zip(["th"] + ["td"] * (len(rows) - 1), rows, strict=True)
    ]
    html = '<div class="table"><table>' + "\n".join(lines) + "</table></div>"
    if len(table) > MAX_ROWS:
        html += f"<p>The first {MAX_ROWS} of {len(table):,} rows. The CSV file has them all.</p>"
    return html
