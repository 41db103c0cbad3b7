"""Drift alarms, on generated streams."""

import numpy as np
import pytest

from benchmarks.anomalies import streams
from stream_ecos.learners.drift.watch import DriftWatch
from stream_ecos.learners.tasks import CLASSIFY, REGRESS

CHANGE = 6000


def alarms(rows, predictions=None, task=CLASSIFY, batch=100):
    """Each alarm, after the count of rows at which it came."""
    watch, found = DriftWatch(task), []
    predictions = predictions or [None] * len(rows)
    for start in range(0, len(rows), batch):
        watch.note(rows[start : start + batch], predictions[start : start + batch])
        found += [(min(start + batch, len(rows)), alarm) for alarm in watch.alarms()]
    return found


@pytest.mark.parametrize("name", streams.CHANGES)
def test_a_field_that_changes_is_named_once_within_a_thousand_rows(name):
    field, kind, _ = streams.CHANGES[name]
    ((at, alarm),) = alarms(streams.changed(np.random.default_rng(1), 11_000, CHANGE, name))
    assert CHANGE < at <= CHANGE + 1000
    assert (alarm.field, alarm.kind) == (field, kind)
    assert repr(field) in alarm.detail


@pytest.mark.parametrize("batch", [1, 20_000])
def test_the_size_of_a_batch_hides_no_change(batch):
    rows = np.random.default_rng(2).normal(size=(12_000, 5))
    rows[3000:, 3] += 1
    assert [alarm.field for _, alarm in alarms(rows, batch=batch)] == ["3"]


@pytest.mark.parametrize("name", ["events", "heavy tails", "categories", "counts and flags"])
def test_a_steady_stream_raises_no_alarm(name):
    assert not alarms(streams.STEADY[name](np.random.default_rng(3), 20_000).to_dict("records"), batch=250)


def test_a_number_that_wanders_raises_an_alarm_only_when_its_units_change():
    rows = 500 + np.random.default_rng(4).normal(size=(30_000, 3)).cumsum(axis=0)
    rows[25_000:, 1] *= 1000
    ((at, alarm),) = alarms(rows)
    assert (alarm.field, 25_000 < at <= 26_000) == ("1", True)


def test_a_shift_in_the_answers_is_reported():
    rng = np.random.default_rng(5)
    rows, late = rng.normal(size=(14_000, 2)), np.arange(14_000) >= 12_000
    classes = np.where(rng.random(14_000) < np.where(late, 0.6, 0.1), "fraud", "fine").tolist()
    for task, predictions, word in (
        (CLASSIFY, classes, "'f"),
        (REGRESS, (rows[:, 0] + late).tolist(), "lies"),
    ):
        ((at, alarm),) = alarms(rows, predictions, task)
        assert (alarm.field, alarm.kind, 12_000 < at <= 13_000) == (None, "answers", True)
        assert word in alarm.detail
