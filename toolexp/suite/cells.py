"""A workbook's cell as the text that it shows."""

import calendar
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from toolexp.errors import InputError

# Excel shows its two plain date formats in the reader's own order, so ISO's is taken.
_LOCAL = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_LITERAL = r'"[^"]*"|\[[^\]]*\]|[\\_*].'
_DATE_PART = re.compile(rf"{_LITERAL}|am/pm|y+|m+|d+|h+|s+|.", re.IGNORECASE)
_NUMBER_PART = re.compile(rf"{_LITERAL}|(?i:general)|(?:[#0][#0,]*(?:\.[#0]*)?|\.[#0]+),*|.")
_PLACE = re.compile(r"\.?[#0]|general", re.IGNORECASE)
_CONDITION = re.compile(r"\[[<>=]")
_DIGITS = Context(prec=400, rounding=ROUND_HALF_UP)


def shown(value: Any, number_format: str | None) -> str:
    """`value` in its cell's format: 0.15 as `15%`, or 7 as `007`."""
    sections = _LOCAL.get(number_format or "", number_format or "").split(";")
    if isinstance(value, timedelta):
        raise _unread(sections)
    if isinstance(value, date | time):
        return _date(value, sections[0])
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(Decimal(f"{value:.15g}" if isinstance(value, float) else value), sections)
    return "" if value is None else str(value)


def _unread(sections: list[str]) -> InputError:
    return InputError(f"has the format {';'.join(sections)}, which is not read; make it text")


def _literal(part: str) -> str:
    if part.startswith("[$"):  # a currency and its locale
        return part[2:-1].partition("-")[0]
    if part[0] in "[_*":  # a colour, or padding
        return ""
    return part.removeprefix("\\").strip('"')


def _number(value: Decimal, sections: list[str]) -> str:
    """A negative number keeps its minus sign, also where the format has brackets or red."""
    parts = _NUMBER_PART.findall(sections[0])
    if not parts or {"@", "?", "E"} & set(parts):  # text, 1/2 or 1.2E+03
        return f"{value:f}"
    places = [part for part in parts if _PLACE.match(part)]
    if len(places) != 1 or any(map(_CONDITION.match, parts)):
        raise _unread(sections)
    digits = _digits(abs(value) * (100 if "%" in parts else 1), places[0])
    text = "".join(digits if part in places else _literal(part) for part in parts).strip()
    return f"-{text}" if value < 0 else text


def _digits(size: Decimal, place: str) -> str:
    if place.casefold() == "general":
        return f"{size:f}"
    whole, _, fraction = place.rstrip(",").partition(".")
    size /= 1000 ** (len(place) - len(place.rstrip(",")))  # each closing comma is a thousand
    size = size.quantize(Decimal(1).scaleb(-len(fraction)), context=_DIGITS)
    before, _, after = format(size, ",f" if "," in whole else "f").partition(".")
    after = after.rstrip("0").ljust(fraction.count("0"), "0")
    return before.zfill(whole.count("0")) + (f".{after}" if after else "")


def _date(value: date | time, number_format: str) -> str:
    if isinstance(value, time):
        value = datetime.combine(date.min, value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    parts = _DATE_PART.findall(number_format)
    codes = [part.lower() for part in parts]
    hour = (value.hour % 12 or 12) if "am/pm" in codes else value.hour
    words = {
        "yyyy": str(value.year),
        "mmmm": calendar.month_name[value.month],
        "mmm": calendar.month_abbr[value.month],
        "dddd": calendar.day_name[value.weekday()],
        "ddd": calendar.day_abbr[value.weekday()],
        "am/pm": "AM" if value.hour < 12 else "PM",
    }
    numbers = {
        "y": value.year % 100,
        "m": value.month,
        "d": value.day,
        "h": hour,
        "s": value.second,
    }
    text = ""
    for i, code in enumerate(codes):
        if code in words:
            text += words[code]
        elif code[0] in numbers:
            number = value.minute if _is_minute(codes, i) else numbers[code[0]]
            text += str(number).zfill(len(code))
        else:
            text += _literal(parts[i])
    return text


def _is_minute(codes: list[str], i: int) -> bool:
    """`m` is the minute after an hour or before a second, and otherwise the month."""
    before = "".join(code[0] for code in codes[:i] if code[0].isalpha())
    after = "".join(code[0] for code in codes[i + 1 :] if code[0].isalpha())
    return codes[i][0] == "m" and (before.endswith("h") or after.startswith("s"))
