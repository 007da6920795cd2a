"""Reads a date or a time as people, spreadsheets and servers write it. What could mean two days is refused."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"

_LONGEST = 80  # characters
_MONTH_NUMBERS = {word.lower(): n for n, name in enumerate(MONTHS, 1) for word in (name, name[:3])} | {"sept": 9}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |,? ?\(?(星期|周)[一二三四五六日天]\)?")
_DAYS = [
    r"(?P<year>\d{4}) ?[-/.年] ?(?P<month>\d\d?) ?[-/.月] ?(?P<day>\d\d?)(?!\d) ?[日号]?",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?!\d)",
    r"(?P<day>\d\d?)(st|nd|rd|th)?[- ](?P<month>[a-z]+)\.?,?[- ](?P<year>\d{4})(?!\d)",
    r"(?P<month>[a-z]+)\.? (?P<day>\d\d?)(st|nd|rd|th)?,? (?P<year>\d{4})(?!\d)",
    r"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4})(?!\d)",
]
# The hours that each part of the day can mean. 晚上12点 is left out, since it could be on either of two days.
_HOURS = {
    **dict.fromkeys(["am", "上午", "早上", "凌晨"], range(12)),
    **dict.fromkeys(["pm", "下午"], range(12, 24)),
    "中午": range(11, 14),
    "晚上": range(17, 24),
}
_TIME = (
    r"(t|,? ?|,? at )(?P<part_before>上午|早上|凌晨|下午|中午|晚上)? ?(?P<hour>\d\d?)"
    r"([:点时]((?P<minute>\d\d|\d(?=分))([:分]((?P<second>\d\d)(\.(?P<fraction>\d+))?秒?)?)?|(?P<half>半)|整)?"
    r"|(?= ?[ap]m)) ?(?P<part_after>[ap]m)? ?(?P<offset>z|utc|gmt|[-+]\d\d(:?\d\d)?)?"
)


class NotADate(ValueError):
    """Its message follows the value, as in `"3/4/2026" could be ...`."""


def read_date(value: object) -> date:
    """A date, or a datetime where `value` has a time of day. Raises NotADate."""
    if isinstance(value, str | int | float) and len(text := str(value).strip()) <= _LONGEST:
        text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
        if re.fullmatch(r"[0-9]{10}(\.[0-9]+)?|[0-9]{13}", text):  # Unix time, in seconds or milliseconds
            return datetime.fromtimestamp(float(text) / (1000 if float(text) >= 1e10 else 1), UTC)
        text = _WEEKDAY.sub("", text)
        for form in _DAYS:
            if found := re.match(form, text):
                day, rest = _day(found.groupdict()), text[found.end() :]
                return datetime.combine(day, _time(rest)) if rest else day
    raise NotADate("is not a date; write one like 2026-08-14")


def read_day(value: object) -> date:
    """A date with no time of day. Midnight counts as none, since spreadsheets add it."""
    day = read_date(value)
    if isinstance(day, datetime) and day.time() != time():
        raise NotADate("has a time of day; write only the date, like 2026-08-14")
    return day.date() if isinstance(day, datetime) else day


def _day(parts: dict[str, str]) -> date:
    if "first" in parts:
        month, day = sorted([int(parts["first"]), int(parts["second"])])
        if 0 < month < day <= 12:
            raise NotADate("could have the day or the month first; write the year first, like 2026-08-14")
    else:
        month = int(parts["month"]) if parts["month"].isdecimal() else _MONTH_NUMBERS.get(parts["month"], 0)
        day = int(parts["day"])
    try:
        return date(int(parts["year"]), month, day)
    except ValueError:
        raise NotADate("is not a day in the calendar") from None


def _time(text: str) -> time:
    if found := re.fullmatch(_TIME, text):
        hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
        minute = 30 if found["half"] else minute
        hours = _HOURS.get(found["part_before"] or found["part_after"])
        if hours and hour <= 12:
            hour = hour % 12 if hour % 12 in hours else hour % 12 + 12
        offset = "Z" if found["offset"] in ("z", "utc", "gmt") else found["offset"] or ""
        with suppress(ValueError):
            if not hours or hour in hours:
                return time.fromisoformat(f"{hour:02}:{minute:02}:{second:02}.{found['fraction'] or 0}{offset}")
    raise NotADate("is not a date and a time; write one like 2026-08-14 09:30")
