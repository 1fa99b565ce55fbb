"""The report: one HTML page that needs no other file, no script and no network."""

from html import escape
from typing import Any
from urllib.parse import quote

import pandas as pd

from toolexp.report.exhibits import Exhibit
from toolexp.report.tables import printed

OPEN_ROWS, MAX_ROWS = 16, 120
CLAIMS = ["claim", "model", "verdict", "estimate", "low", "high", "n", "holds_for"]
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
.r { text-align: right; white-space: nowrap }
</style>
<h1>How models choose tools</h1>
"""


def page(sections: dict[str, str], claims: pd.DataFrame | None) -> bytes:
    """The whole page, from each grid's `section`."""
    parts = list(sections.items())
    if claims is not None:
        brief = _table(claims.filter(CLAIMS))
        whole = f"<details><summary>Every column</summary>{_table(claims)}</details>"
        parts.insert(0, ("Claims", brief + whole))
    links = "".join(f'<a href="#s{i}">{escape(name)}</a>' for i, (name, _) in enumerate(parts))
    body = (f'<h2 id="s{i}">{escape(name)}</h2>\n{html}' for i, (name, html) in enumerate(parts))
    return "\n".join([HEAD, f"<nav>{links}</nav>", *body, "</html>\n"]).encode()


def section(run: dict[str, Any], trials: pd.DataFrame, exhibits: list[Exhibit]) -> str:
    """One grid: where its results came from, then each exhibit."""
    facts = {
        "Answered by": ", ".join(
            f"{s['served'] or s['model']} ({s['host']})" for s in run["served"]
        ),
        "Suite": run["suite"],
        "Recorded with": ", ".join(
            f"{name} {version}" for name, version in run["versions"].items()
        ),
    }
    about = f"{len(trials):,} trials of {trials['case'].nunique():,} cases."
    about += "".join(f" {name} {value}." for name, value in facts.items() if value)
    return "\n".join([f"<p>{escape(about)}</p>", *map(_exhibit, exhibits)])


def _exhibit(exhibit: Exhibit) -> str:
    title, caption = escape(exhibit.name.replace("_", " ").capitalize()), escape(exhibit.caption)
    html, numbers = f"<h3>{title}</h3>\n<p>{caption}</p>\n", _table(exhibit.table)
    if exhibit.images:
        source = quote(b" ".join(exhibit.images[".svg"].split()).replace(b'"', b"'"), " /:='(),;")
        html += f'<img alt="{title}" src="data:image/svg+xml,{source}">\n'
    elif len(exhibit.table) <= OPEN_ROWS:
        return html + numbers
    return f"{html}<details><summary>The numbers</summary>{numbers}</details>"


def _table(table: pd.DataFrame) -> str:
    (header, *body), numeric = printed(table.head(MAX_ROWS))
    classes = [" class=r" if right else "" for right in numeric]

    def line(tag: str, row: list[str]) -> str:
        cells = (f"<{tag}{kind}>{escape(cell)}" for cell, kind in zip(row, classes, strict=True))
        return "<tr>" + "".join(cells)

    lines = [line("th", header), *(line("td", row) for row in body)]
    html = '<div class="table"><table>' + "\n".join(lines) + "</table></div>"
    if len(table) > MAX_ROWS:
        html += f"<p>The first {MAX_ROWS} of {len(table):,} rows. The CSV file has them all.</p>"
    return html
