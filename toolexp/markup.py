"""HTML for notebook displays, in which users' and models' text stays text."""

from collections.abc import Iterable
from html import escape


class Html(str):
    """Markup that is ours, and so is not escaped again."""


def text(value: object) -> Html:
    """`value` as markup that shows it as it is."""
    if isinstance(value, Html):
        return value
    # Notebooks typeset whatever lies between two dollar signs in one piece of text.
    return Html(escape(str(value)).replace("$", "<span>$</span>"))


def tag(name: str, *content: object, **attributes: str) -> Html:
    """An element around `content`, which is escaped unless it is `Html`. Write `class_`."""
    given = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{given}>{''.join(map(text, content))}</{name}>")


def card(title: object, *content: object) -> Html:
    """A titled display that the notebook does not typeset."""
    heading = tag("div", tag("b", title), style="margin-bottom:4px")
    return tag("div", heading, *content, class_="tex2jax_ignore mathjax_ignore")


def table(rows: Iterable[Iterable[object]], header: Iterable[object] = ()) -> Html:
    """A table of text. Without a `header`, each row starts with its own label."""
    style = "text-align:left;vertical-align:top;white-space:"
    head = [tag("th", name, style=style + "nowrap") for name in header]
    lines = [tag("tr", *head)] if head else []
    for label, *rest in rows:
        first = tag("td" if head else "th", label, style=style + "nowrap")
        lines.append(tag("tr", first, *(tag("td", c, style=style + "pre-wrap") for c in rest)))
    return tag("table", *lines, style="table-layout:auto;margin:0")
