"""Ticks across changes of the clocks, outages and overlapping runs."""

import itertools
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway_server._errors import Invalid
from gateway_server._model import LONGEST_QUEUE, LastLogin, Schedule, Timetable

ZONES = "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "UTC"
CRONS = "30 2 * * *", "0 0 * * *", "0,30 1-3 * * *", "*/20 * * * *", "15 * * * *", "@every 7h"
# The clocks of some of those zones change within a day of each.
CHANGES = (
    "2027-03-13",
    "2027-03-27",
    "2027-04-03",
    "2027-09-04",
    "2027-10-02",
    "2027-10-30",
    "2027-11-06",
)


def at(text):
    return datetime.fromisoformat(text).timestamp()


def ticks(cron, zone, start, count):
    timetable = Timetable.parse(cron, zone, at(start))
    found = itertools.islice(timetable.ticks_after(at(start)), count)
    return [f"{timetable.local(tick):%d %H:%M%z}" for tick in found]


def schedule(cron="0 * * * *", zone=None, now=0, overlap="wait", missed="all"):
    timetable, login = Timetable.parse(cron, zone, now), LastLogin(None, "alice", ())
    made = Schedule("key", "alice", "s", "", "", timetable, overlap, missed, login, now)
    made.resume(now)
    return made


def test_a_time_that_the_clocks_skip_or_repeat_ticks_once():
    spring = ticks("30 2 * * *", "Europe/Berlin", "2027-03-27T00:00Z", 3)
    assert spring == ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]
    autumn = ticks("30 2 * * *", "Europe/Berlin", "2027-10-30T00:00Z", 3)
    assert autumn == ["30 02:30+0200", "31 02:30+0200", "01 02:30+0100"]
    assert ticks("30 2 * * *", "Europe/Berlin", "2027-10-31T01:10Z", 1) == ["01 02:30+0100"]
    hourly = ticks("0 * * * *", "Europe/Berlin", "2027-10-30T23:30Z", 3)
    assert hourly == ["31 02:00+0200", "31 02:00+0100", "31 03:00+0100"]


@settings(max_examples=150)
@given(
    st.sampled_from(CRONS),
    st.sampled_from(ZONES),
    st.sampled_from(CHANGES),
    st.lists(st.integers(-6000, 30_000), max_size=20),
)
def test_however_the_clock_is_read_each_tick_is_queued_once(cron, zone, day, jumps):
    """A negative jump is a clock that is set back, or a new leader whose clock is behind."""
    start = at(f"{day}T00:00Z")
    one, queued = schedule(cron, zone, start), []
    times = list(itertools.accumulate(jumps, initial=start))
    for now in times:
        one.take_due_ticks(now, ())
        queued, one.queue = queued + list(one.queue), ()
    expected = itertools.takewhile(
        lambda tick: tick <= max(times), one.timetable.ticks_after(start)
    )
    assert queued == list(expected)
    assert len({one.job_id(tick) for tick in queued}) == len(queued)
    if queued:
        assert one.timetable.last_until(max(times), queued[0]) == queued[-1]


@pytest.mark.parametrize(
    ("missed", "hours", "outcomes"),
    [("all", [1, 2, 3], []), ("latest", [3], ["missed"]), ("skip", [], ["missed", "missed"])],
)
def test_ticks_of_an_outage(missed, hours, outcomes):
    one = schedule(overlap="skip", missed=missed)
    one.take_due_ticks(3 * 3600 + 600, ())
    assert [tick / 3600 for tick in one.queue] == hours
    assert ([record.outcome for record in one.history], one.next_tick) == (outcomes, 4 * 3600)


def test_a_tick_that_is_on_time_runs_after_missed_ones_that_do_not():
    one = schedule(missed="skip")
    one.take_due_ticks(3 * 3600 + 5, ())
    assert one.queue == (3 * 3600,)


def test_only_a_run_that_was_on_time_makes_a_tick_be_skipped():
    one = schedule(overlap="skip", missed="all")
    one.take_due_ticks(2 * 3600 + 600, ())
    for hour in (3, 4):
        one.take_due_ticks(hour * 3600, {one.job_id(0)})
    assert [tick / 3600 for tick in one.queue] == [1, 2, 3]
    assert [(record.tick / 3600, record.outcome) for record in one.history] == [(4, "skipped")]


def test_a_long_outage_fills_the_queue_only_to_its_bound_and_loses_nothing():
    one = schedule("* * * * *")
    one.take_due_ticks(10**9, ())
    assert (len(one.queue), one.next_tick) == (LONGEST_QUEUE, 60 * (LONGEST_QUEUE + 1))


@pytest.mark.parametrize(
    ("overlap", "is_queued", "may_start", "makes_way"),
    [
        ("skip", False, False, False),
        ("wait", True, False, False),
        ("allow", True, True, False),
        ("replace", True, False, True),
    ],
)
def test_a_tick_while_a_run_is_going(overlap, is_queued, may_start, makes_way):
    one = schedule(overlap=overlap)
    one.take_due_ticks(3600, ())
    one.queue = ()
    assert one.take_due_ticks(7200, {one.job_id(3600)}) == makes_way
    assert (bool(one.queue), one.may_start(1)) == (is_queued, may_start)


@pytest.mark.parametrize(
    ("cron", "zone"),
    [
        (" 0  2\t* * MON-Fri\r\n", " america/new york"),
        ("CRON_TZ=America/New_York 0 2 ? * 1-5", None),
    ],
)
def test_text_as_people_type_it(cron, zone):
    start = "2027-01-01T00:00Z"
    assert ticks(cron, zone, start, 5) == ticks("0 2 * * 1-5", "America/New_York", start, 5)


@pytest.mark.parametrize(
    "cron",
    [
        "",
        "nightly",
        "0 2 * *",
        "0 0 2 * * *",
        "61 * * * *",
        "0 0 30 2 *",
        "@every 5s",
        "@every",
        "*/0 * * * *",
        "٣ * * * * *",
        "1," * 200,
    ],
)
def test_bad_cron_text_is_refused_with_an_example(cron):
    with pytest.raises(Invalid, match=r"For example, '30 2 \* \* mon-fri'"):
        Timetable.parse(cron, None, 0)


@pytest.mark.parametrize("zone", ["Berlin", "Europe/Berln"])
def test_a_wrong_time_zone_is_refused_with_the_near_one(zone):
    with pytest.raises(Invalid, match="Did you mean 'Europe/Berlin'"):
        Timetable.parse("@daily", zone, 0)
