"""When a schedule **ticks**: cron text in a time zone, or a fixed period."""

import functools
import math
import re
import zoneinfo
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cronsim import CronSim, CronSimError

from .._errors import Invalid
from .._text import shown, suggestion
from .._units import format_duration, parse_duration

_SHORTEST_PERIOD = 60
_LONGEST_TEXT = 200
_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ=(\S+) ", re.IGNORECASE)
_EXAMPLE = (
    "Cron text has five fields: minute, hour, day of the month, month and day of the week. "
    "For example, '30 2 * * mon-fri' is 02:30 on weekdays. '@daily' and '@every 10m' work too."
)


@dataclass(frozen=True, slots=True)
class Timetable:
    cron: str
    timezone: str

    @classmethod
    def parse(cls, cron: str, timezone: str | None, now: float) -> "Timetable":
        """Raise `Invalid` unless there is a tick after `now`."""
        if len(cron) > _LONGEST_TEXT:
            raise Invalid(f"The cron text is too long. {_EXAMPLE}")
        text, zone = " ".join(cron.split()), _zone(timezone) if timezone else None
        if prefix := _ZONE_PREFIX.match(text):
            if zone not in (None, _zone(prefix[1])):
                raise Invalid(f"The cron text names {prefix[1]}, but timezone is {zone}.")
            text, zone = text[prefix.end() :], _zone(prefix[1])
        timetable = cls(text.lower(), zone or "UTC")
        try:
            if timetable.next_after(now) is None:
                raise ValueError("names a day that never comes")
        except CronSimError as error:
            raise Invalid(
                f"The cron text {shown(text)} has a {str(error).lower()}. {_EXAMPLE}"
            ) from None
        except ValueError as error:
            raise Invalid(f"The cron text {shown(text)} {error}. {_EXAMPLE}") from None
        return timetable

    def next_after(self, moment: float) -> float | None:
        return next(self.ticks_after(moment), None)

    def ticks_after(self, moment: float) -> Iterator[float]:
        """Yield each tick once, in order.

        As in Debian's cron, a time of day that the clocks skip ticks as they jump, and one that
        they repeat ticks the first time. Text with `*` for the minute or hour follows the clock.
        """
        if period := self._period():
            while True:
                yield (moment := (math.floor(moment / period) + 1) * period)
        for time in self._times(moment):
            # Within a repeated hour, the search finds times of the first one, which has passed.
            if (tick := time.timestamp()) > moment:
                yield (moment := tick)

    def last_until(self, moment: float, first: float) -> float:
        """Return the latest tick up to `moment`. `first` is a tick that is no later."""
        # Going through all ticks of a long outage would take seconds, so the search widens.
        span = 60.0
        while True:
            latest = first if moment - span <= first else None
            for tick in self.ticks_after(max(moment - span, first)):
                if tick > moment:
                    break
                latest = tick
            if latest is not None:
                return latest
            span *= 4

    def local(self, tick: float) -> datetime:
        return datetime.fromtimestamp(tick, UTC).astimezone(zoneinfo.ZoneInfo(self.timezone))

    def span(self, name: str, text: str) -> tuple[float, float]:
        """Return the first and last second of a date or a time, by default in this time zone."""
        text, zone = text.strip().upper(), zoneinfo.ZoneInfo(self.timezone)
        try:
            first = datetime.fromisoformat(text)
            first = first.replace(tzinfo=first.tzinfo or zone)
            if not 1970 < first.year < 9999:
                raise ValueError
        except ValueError:
            raise Invalid(
                f"{name} takes a date or a time, such as 2027-01-31 02:00, not {shown(text)}."
            ) from None
        is_day = len(text) <= len("2027-01-31")
        return first.timestamp(), (first + timedelta(1, -1) if is_day else first).timestamp()

    def _period(self) -> int | None:
        word, _, duration = self.cron.partition(" ")
        if word != "@every":
            return None
        if (period := round(parse_duration(duration))) < _SHORTEST_PERIOD:
            raise ValueError(f"has a period under {format_duration(_SHORTEST_PERIOD)}")
        return period

    def _times(self, moment: float) -> Iterator[datetime]:
        # Kubernetes and Quartz write `?` for any day.
        text = _WORDS.get(self.cron, self.cron).replace("?", "*")
        if len(text.split()) != 5:
            raise ValueError("cannot be read")
        return CronSim(text, self.local(moment))


def _zone(name: str) -> str:
    zones = _zones()
    if (key := name.strip().replace(" ", "_").lower()) not in zones:
        cities = {zone.rpartition("/")[2].lower(): zone for zone in zones.values()}
        hint = (
            f" Did you mean {cities[key]!r}?" if key in cities else suggestion(key, zones.values())
        )
        raise Invalid(f"There is no time zone {shown(name)}.{hint or ' One is Europe/Berlin.'}")
    return zones[key]


@functools.cache
def _zones() -> dict[str, str]:
    # `localtime` is the machine's own zone, which differs among replicas.
    return {zone.lower(): zone for zone in sorted(zoneinfo.available_timezones() - {"localtime"})}
