"""The --since and --until options."""

from datetime import datetime, timezone
from typing import Annotated

import typer


def parse_time(text: str) -> datetime:
    try:
        # Python 3.10 does not read the Z.
        return datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone(timezone.utc)
    except (ValueError, OverflowError) as error:
        raise typer.BadParameter("write it as 2026-03-01, 2026-03-01T08:30 or 2026-03-01T08:30Z") from error


Since = Annotated[datetime | None, typer.Option(parser=parse_time, metavar="TIME", help="From this time on.")]
Until = Annotated[datetime | None, typer.Option(parser=parse_time, metavar="TIME", help="Before this time.")]
