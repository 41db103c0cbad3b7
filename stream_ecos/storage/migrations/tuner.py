"""A tuner's state, from format 1."""

from typing import Any


def with_phases(state: dict[str, Any]) -> dict[str, Any]:
    """A contest with no class counts was a probation, and of the first parameters only the budget was kept.

    A contest kept no log loss, so it goes on with the same rival, and counts its rows afresh.
    """
    record, contest = dict(state["record"]), state["contest"]
    budget = record.pop("max_nodes")
    record["first_parameters"] = {} if budget is None else {"max_nodes": budget}
    if contest:
        old, phase = contest["comparison"], "probation" if contest["counts_before"] is None else "trial"
        comparison = {"most_rows": old["most_rows"], "has_classes": not old["relative"]}
        contest = contest | {"phase": phase, "comparison": comparison}
    return state | {"record": record, "contest": contest, "class_samples": state["guard"]}
