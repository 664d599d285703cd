"""A start node's schedule."""

from datetime import UTC, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field

from engine.protocol.documents.shapes import Misshapen, Shape
from engine.protocol.suggest import did_you_mean


def _checked_cron(cron: str) -> str:
    remedy = "Write minute, hour, day, month and weekday, such as '30 8 * * MON-FRI'."
    if len(cron.split()) != 5:
        raise Misshapen("does not have five fields", remedy)
    try:
        next(CronSim(cron, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise Misshapen(f"is not a cron expression ({error})", remedy) from None
    except StopIteration:
        raise Misshapen("never comes due", remedy) from None
    return cron


def _known_zone(name: str) -> str:
    zones = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in zones:
        raise Misshapen("is not a time zone", did_you_mean(name, zones.values(), "Use a name such as Europe/Paris."))
    return zones[name.lower()]


class Schedule(Shape):
    cron: Annotated[str, Field(max_length=200), AfterValidator(_checked_cron)]
    time_zone: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    input: dict[str, Any] = {}

    def next_after(self, moment: datetime) -> datetime | None:
        """As Debian's cron: a time that a clock change skips fires after it, and one that it repeats fires once."""
        found: datetime | None = next(CronSim(self.cron, moment.astimezone(ZoneInfo(self.time_zone))), None)
        return found.astimezone(UTC) if found else None
