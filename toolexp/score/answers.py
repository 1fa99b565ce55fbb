"""Whether a final answer holds an expected one."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

_NUMBER = r"(?:(?<![\w.])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+"
_TOKEN = re.compile(rf"({_NUMBER})|([\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+)")


def _tokens(text: str) -> str:
    """Words without case or accents and numbers by value, each between spaces."""
    plain = unicodedata.normalize("NFKD", text.casefold().replace("−", "-"))
    plain = re.sub(r"[\u0300-\u036f]", "", plain)
    found = (
        word or f"{Decimal(digits.replace(',', '')).normalize():f}"
        for digits, word in _TOKEN.findall(plain)
    )
    return f" {' '.join(found)} "


def mentions(text: str, answers: Iterable[str]) -> bool:
    """Whether `text` holds one of `answers` whole: 28.5 is in "$28.50" but not in "128.5"."""
    said = _tokens(text)
    return any(
        tokens in said if (tokens := _tokens(answer)).strip() else answer in text
        for answer in answers
    )
