"""The current time and time zones. Whatever tells a workflow the time asks `now`, so that a scenario can fix it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from dsl2graph.errors import nearest

_fixed: ContextVar[datetime | None] = ContextVar("fixed", default=None)


class UnknownZone(ValueError):
    def __init__(self, name: str) -> None:
        by_city = {each.rpartition("/")[2].lower(): each for each in sorted(_zone_names()) if "/" in each}
        by_city |= {"beijing": "Asia/Shanghai", "utc": "UTC"}
        is_offset = any(map(str.isdigit, name))  # UTC+8 is no slip for UTC
        city = None if is_offset else nearest(name.rpartition("/")[2].lower().replace(" ", "_"), by_city)
        self.hint = f"did you mean `{by_city[city]}`?" if city else "write an IANA name, such as `Asia/Shanghai`"
        super().__init__(f"there is no time zone `{name[:60]}`; {self.hint}")


def now() -> datetime:
    return _fixed.get() or datetime.now(UTC)


def timestamp() -> float:
    """`now`, in seconds since 1970."""
    return now().timestamp()


def is_fixed() -> bool:
    return _fixed.get() is not None


@contextmanager
def fixed_at(moment: datetime) -> Iterator[None]:
    """Stops the clock for this context and the work that it starts."""
    token = _fixed.set(moment)
    try:
        yield
    finally:
        _fixed.reset(token)


@lru_cache(maxsize=64)
def zone(name: str | None) -> tzinfo:
    """The zone of an IANA name, or the machine's own. Raises UnknownZone."""
    if name is None:
        return _machine_zone()
    if name not in _zone_names():  # ZoneInfo alone would take any letter case on Windows, and not on Linux
        raise UnknownZone(name)
    return ZoneInfo(name)


def name_of(zone: tzinfo) -> str | None:
    """Its IANA name. A machine's own zone may have none."""
    return str(zone) if str(zone) in _zone_names() else None


def as_text(moment: datetime | float, zone: tzinfo) -> str:
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return moment.astimezone(zone).isoformat(timespec="seconds")


@cache
def _zone_names() -> set[str]:
    return available_timezones() - {"localtime"}


def _machine_zone() -> tzinfo:
    from tzlocal import get_localzone

    try:
        return get_localzone()
    except (LookupError, ValueError, OSError):  # such as TZ=CST-8, which gives an offset and no name
        return datetime.now().astimezone().tzinfo or UTC
