"""The filters `date` and `date_add`."""

import calendar
import re
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from dsl2graph.core import clock
from dsl2graph.core.dates import MONTHS, WEEKDAYS, NotADate, read_date
from dsl2graph.core.values import brief, to_number
from dsl2graph.templates.operators import ExpressionError, described
from dsl2graph.templates.sizes import allow

TIMEZONE = "@timezone"  # among a run's names: the name of its zone, or None for the machine's
UNITS = "years", "months", "weeks", "days", "hours", "minutes", "seconds"

# That name's value, for the template under evaluation.
run_zone: ContextVar[str | None] = ContextVar("run_zone", default=None)

_CODE = re.compile(r"%(-?)(.?)", re.DOTALL)
# Python's own strftime differs between systems and locales, and on Windows can fail on Chinese.
_CODES: dict[str, Callable[[datetime], str]] = {
    "Y": lambda at: f"{at.year:04}",
    "y": lambda at: f"{at.year % 100:02}",
    "m": lambda at: f"{at.month:02}",
    "B": lambda at: MONTHS[at.month - 1],
    "b": lambda at: MONTHS[at.month - 1][:3],
    "d": lambda at: f"{at.day:02}",
    "j": lambda at: f"{at.timetuple().tm_yday:03}",
    "A": lambda at: WEEKDAYS[at.weekday()],
    "a": lambda at: WEEKDAYS[at.weekday()][:3],
    "u": lambda at: str(at.isoweekday()),
    "w": lambda at: str(at.isoweekday() % 7),
    "G": lambda at: f"{at.isocalendar().year:04}",
    "V": lambda at: f"{at.isocalendar().week:02}",
    "H": lambda at: f"{at.hour:02}",
    "I": lambda at: f"{at.hour % 12 or 12:02}",
    "p": lambda at: "AM" if at.hour < 12 else "PM",
    "M": lambda at: f"{at.minute:02}",
    "S": lambda at: f"{at.second:02}",
    "f": lambda at: f"{at.microsecond:06}",
    "F": lambda at: at.date().isoformat(),
    "T": lambda at: at.time().isoformat("seconds"),
    "z": lambda at: at.strftime("%z"),
    "Z": lambda at: at.tzname() or "",
    "s": lambda at: str(int(at.timestamp())),
    "%": lambda at: "%",
}


def check_format(format: str) -> None:
    if not (codes := _CODE.findall(format)):
        raise ExpressionError(f"the format {brief(format)} has no part of a date; write one like '%Y-%m-%d %H:%M'")
    for dash, code in codes:
        if code not in _CODES:
            known = " ".join(f"%{each}" for each in _CODES)
            raise ExpressionError(f"a date's format has no `%{dash}{code}`; choose from {known}")


def format_date(value: Any, format: str = "%Y-%m-%d", timezone: str | None = None) -> str:
    """A time with no offset is taken to be in the run's zone."""
    allow(len(format) * 5)
    check_format(format)
    moment, zone = _with_time(_read(value)), clock.zone(run_zone.get())
    moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    moment = moment.astimezone(clock.zone(timezone) if timezone else zone)

    def part(code: re.Match[str]) -> str:
        text = _CODES[code[2]](moment)
        return (text.lstrip("0") or "0") if code[1] else text

    return _CODE.sub(part, format)


def date_add(value: Any, /, **amounts: Any) -> str:
    """Days and longer units keep the time on the clock. Hours and shorter ones are time that passes."""
    check_units(list(amounts))
    years, months, weeks, days, hours, minutes, seconds = (_amount(unit, amounts.get(unit, 0)) for unit in UNITS)
    start = _read(value)
    moment = _with_time(start)
    try:
        if zone := moment.tzinfo and clock.zone(run_zone.get()):
            moment = moment.astimezone(zone)
        if years or months or weeks or days:  # even adding nothing would forget which of a repeated hour it is
            moment = _months_later(moment, int(12 * years + months)) + timedelta(weeks=weeks, days=days)
        passing = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        moment = (moment.astimezone(UTC) + passing).astimezone(zone) if zone else moment + passing
    except (OverflowError, ValueError):
        raise ExpressionError("`date_add` would give a date outside the years 1 to 9999") from None
    has_time = isinstance(start, datetime) or amounts.keys() & {"hours", "minutes", "seconds"}
    return moment.isoformat() if has_time else moment.date().isoformat()


def check_units(units: list[str]) -> None:
    if not units or not set(units) <= set(UNITS):
        raise ExpressionError(f"`date_add` needs amounts by name; write one like `days=1`, with {', '.join(UNITS)}")


def _amount(unit: str, given: Any) -> float:
    number = to_number(given) if isinstance(given, str) else given
    is_whole_only = unit in ("years", "months", "weeks", "days")
    if isinstance(number, bool) or not isinstance(number, int | float) or (is_whole_only and number % 1):
        raise ExpressionError(f"`{unit}` must be a {'whole ' * is_whole_only}number, not {described(given)}")
    return number


def _months_later(moment: datetime, months: int) -> datetime:
    """A day that the new month lacks becomes its last."""
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    return moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))


def _read(value: Any) -> date:
    try:
        return read_date(value)
    except NotADate as reason:
        raise ExpressionError(f"{brief(value)} {reason}") from None


def _with_time(day: date) -> datetime:
    return day if isinstance(day, datetime) else datetime.combine(day, time())
