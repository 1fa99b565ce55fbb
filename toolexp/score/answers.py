"""Whether a final answer holds an expected one."""

import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import regex

# Scripts that put no space between words, or between a word and its particles.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_PERCENT = r"p(?:er|ro|or|our)\ ?[csz]i?ent(?!il)[a-z]*|pct\b|процент\w*|パーセント|퍼센트"
_MARKUP = r"(?:[\s*_`}]|\\,?)"  # Markdown's and LaTeX's
_TOKEN = regex.compile(
    rf"""
    (?P<word>
        {_UNSPACED} \p{{M}}*
      | (?:[a-fo]|ab) - (?![\w-])  # a grade or a blood group
      | [[\p{{L}}\p{{M}}]--{_UNSPACED}]+ (?: \+\+ | \# (?!\d) | \+ (?!\w) )?  # C++
    )
    |
    (?P<sign>
        (?<![[\w.%)-]--{_UNSPACED}])
        (?<!\d\ ?[\p{{Sc}}\p{{So}}]|\d[\p{{Han}}′]|\d\*\*)  # after a number's unit, a range
        -
    )?
    (?: (?P<unit>\p{{Sc}}) \ ? (?P<sign>-)? )?
    (?:
        (?P<point> [1-9]\d{{0,2}} (?:,\d\d){{0,4}} (?:,\d{{3}})+ (?!\d) (?:\.\d+)? )  # 1,200.5
      | (?<![(\[]|\d,) (?P<comma> \d++ (?:\.\d{{3}}){{0,4}} ,\d++ ) (?!,\d)  # 28,5 but no list
      | (?P<point> \d+ (?:\.\d+)? | (?<![\w.]) \.\d+ )
    )
    (?: {_MARKUP}{{0,4}} (?P<percent> % | {_PERCENT} ) | \s? (?P<unit> \p{{Sc}}(?!\ ?\d) ) )?
    """,
    regex.VERBOSE | regex.VERSION1,
)
_ACCENT = regex.compile(r"[\u0300-\u036f]")
_CLAUSE_COMMA = regex.compile(r"，(?!\d{3}(?!\d))")  # which is never a decimal comma
_MINUS = str.maketrans("−–‐", "---")


class _Token(NamedTuple):
    value: str | Decimal
    unit: str = ""  # a number's currency sign, or %


def mentions(text: str, answers: Iterable[str]) -> bool:
    """Whether `text` holds one of `answers` whole: 28.5 is in "$28.50" but not in "128.5".

    `A|B` is two answers.
    """
    options = (option.strip() for answer in answers for option in answer.split("|"))
    return any(_holds(text, option) for option in options if option)


def _holds(text: str, answer: str) -> bool:
    said, wanted = _tokens(text), _tokens(answer)
    if not wanted:  # symbols alone
        return answer in text
    return any(
        all(map(_fits, wanted, said[start : start + len(wanted)]))
        for start in range(len(said) - len(wanted) + 1)
        if said[start].value == wanted[0].value
    )


def _fits(wanted: _Token, said: _Token) -> bool:
    """A currency may go unsaid, or be a word. Without its %, a number is another number."""
    unsaid = not said.unit and wanted.unit != "%"
    return wanted.value == said.value and (wanted.unit in ("", said.unit) or unsaid)


@lru_cache(maxsize=64)
def _tokens(text: str) -> tuple[_Token, ...]:
    """Words without case or accents, and numbers by value."""
    plain = unicodedata.normalize("NFKD", _CLAUSE_COMMA.sub(", ", text))
    plain = _ACCENT.sub("", plain.casefold())
    plain = unicodedata.normalize("NFC", plain).translate(_MINUS)
    return tuple(map(_token, _TOKEN.finditer(plain)))


def _token(found: regex.Match[str]) -> _Token:
    if found["word"]:
        return _Token(found["word"])
    if found["comma"]:
        digits = found["comma"].replace(".", "").replace(",", ".")
    else:
        digits = found["point"].replace(",", "")
    unit = "%" if found["percent"] else found["unit"] or ""
    return _Token(Decimal((found["sign"] or "") + digits), unit)
