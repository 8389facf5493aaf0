"""Levels that are dates come in order of time."""

from datetime import datetime, timedelta

import pytest

import sumrule as sr

TIMES = [datetime(1998, 11, 20, 23, 5) + timedelta(days=97 * k, hours=5 * k) for k in range(12)]
LAYOUTS = [
    *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y %I:%M %p", "%d-%b-%y", "%d %B %Y", "%B %d, %Y", "%Y-%m-%d"),
    *("%Y/%m/%d %H:%M:%S", "%b %Y", "%b-%y", "%m/%Y", "%Y-%b"),
]


@pytest.mark.parametrize(
    "labels",
    [
        *([time.strftime(layout) for time in TIMES] for layout in LAYOUTS),
        ["2024-1-9", "2024-1-10", "2024-10-1"],
        ["Q4 2023", "Q1 2024"],
        ["Jan 30", "Feb 29", "Apr 11"],
        ["2nd Jan", "1st Feb"],
        ["02.01.2024", "01.02.2024"],
        ["1/11/2023", "1/12/2023", "1/1/2024"],  # In one order, whichever is the month.
        ["1/2/2024 12:30 AM", "1/2/2024 9:00 AM", "1/2/2024 1:00 PM"],
    ],
    ids=lambda labels: labels[0],
)
def test_dates_are_ordered_by_time(labels):
    assert sr.factor("day", labels[::-1]).levels == tuple(labels)


@pytest.mark.parametrize(
    "labels", [["May", "April"], ["2.1", "10.3"], ["1-5", "11-15", "6-10"], ["Jan 2024", "Feb 2024", "other"], []]
)
def test_other_labels_are_ordered_as_text(labels):
    assert sr.factor("kind", labels).levels == tuple(sorted(labels))


def test_dates_with_two_orders_need_their_levels():
    labels = ["02/01/2024", "01/02/2024"]
    with pytest.raises(sr.DataError, match=r"(?s)'02/01/2024' is before '01/02/2024' if the day.*levels="):
        sr.factor("day", labels)
    assert sr.factor("day", labels, levels=labels).tolist() == [0, 1]
