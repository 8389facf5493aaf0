"""The order in time of labels that are dates."""

import functools
import itertools
import re
from collections.abc import Collection, Iterator
from datetime import date

_MONTHS = "january february march april may june july august september october november december"
_TIME = re.compile(r"(?:,? |t)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(am|pm)?$")
_PART = re.compile(r"q[1-4]|[a-z]+|\d+(?:st|nd|rd|th)?")
_SHAPE = re.compile(r"(q[1-4]|[a-z]{3,9}|[0-9]{1,4}(st|nd|rd|th)?)([-/., ]+[a-z0-9]{1,9}){1,2}")
_LAYOUTS = ("Ymd", "dmY", "mdY", "dmy", "mdy", "Ym", "mY", "by", "db", "bd")  # b is a month's name, m a name or number.
_CENTURY_TURNS = 69  # As POSIX reads a year of two digits.

_Moment = tuple[date, float]


def orders_in_time(labels: Collection[str]) -> list[list[str]]:
    """The labels from earliest to latest: no list unless all are dates, and two if day and month may be swapped."""
    readings: dict[str, dict[str, _Moment]] = {layout: {} for layout in _LAYOUTS}
    for label in sorted(labels):
        moments = dict(_moments(label.strip().lower()))
        readings = {layout: found for layout, found in readings.items() if layout in moments}
        if not readings:
            return []
        for layout, found in readings.items():
            found[label] = moments[layout]
    if "by" in readings and "bd" in readings:
        # Spreadsheets write January 2024 as Jan-24, and people write the 24th of January as Jan 24.
        del readings["bd" if "-" in min(labels) else "by"]
    orders = (tuple(sorted(found, key=found.__getitem__)) for found in readings.values())
    return [list(order) for order in dict.fromkeys(orders)]


@functools.cache
def _month_numbers() -> dict[str, int]:
    named = {name[:length]: k for k, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
    return named | {f"q{k}": 3 * k for k in range(1, 5)}


def _moments(text: str) -> Iterator[tuple[str, _Moment]]:
    """Each layout that the text has, and the moment that it then means."""
    seconds = 0.0
    if time := _TIME.search(text):
        hours = int(time[1]) % 12 + 12 * (time[4] == "pm") if time[4] else int(time[1])
        text, seconds = text[: time.start()], 3600 * hours + 60 * int(time[2]) + float(time[3] or 0)
    parts = _PART.findall(text) if _SHAPE.fullmatch(text) else []
    for layout in _LAYOUTS:
        is_american = layout.startswith("md") and parts and parts[0].isdigit()
        if len(layout) == len(parts) and not (is_american and "." in text):
            try:
                fields = dict(itertools.starmap(_field, zip(layout, parts, strict=True)))
                yield layout, (date(**{"year": 2000, "day": 1} | fields), seconds)
            except (KeyError, ValueError):
                continue


def _field(code: str, part: str) -> tuple[str, int]:
    if code == "d":
        return "day", int(part.rstrip("stndrh"))
    if code in "mb":
        return "month", int(part) if code == "m" and part.isdigit() else _month_numbers()[part]
    if len(part) != (4 if code == "Y" else 2):
        raise ValueError(part)
    return "year", int(part) + (0 if code == "Y" else 2000 if int(part) < _CENTURY_TURNS else 1900)
