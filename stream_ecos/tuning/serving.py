"""Serving a model, and learning its late labels with their delays. A tuner adds its rival to this."""

from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from stream_ecos.learners.answers import PLAIN, AnswerOptions, Answers
from stream_ecos.learners.contract import Learner, Numbers, Rows
from stream_ecos.learners.labels import are_learned, sample_weights
from stream_ecos.tuning.journal import LabelledRows
from stream_ecos.tuning.tickets import Served, Ticket, as_served


def serve(
    model: Learner,
    rows: Rows,
    labels: Sequence[Any],
    weights: Numbers | None = None,
    options: AnswerOptions = PLAIN,
) -> Served:
    """`Learner.serve`, with a ticket to be had for each row that was not learned."""
    before = model.n_learned
    answers = model.serve(rows, labels, weights, options)
    some = 0 < model.n_learned - before < len(labels)
    return Served(
        answers.predictions,
        answers.probabilities,
        answers.classes,
        extras=answers.extras,
        learned=list(accumulate(are_learned(labels, weights)[:-1], initial=before)) if some else before,
        positive=options.positive,
    )


def late_rows(
    model: Learner,
    rows: Rows,
    labels: Sequence[Any],
    tickets: Sequence[Ticket],
    weights: Numbers | None = None,
    groups: Sequence[Hashable] | None = None,
) -> LabelledRows:
    """These rows with the delays that they will have, if the model learns them next."""
    weights = sample_weights(weights, len(labels))
    counted = weights > 0
    learned = model.n_learned + np.cumsum(counted) - counted
    delays = np.maximum(learned - [ticket.learned for ticket in tickets], 0)
    return LabelledRows.of(rows, labels, weights, delays, groups)


def learn_late(
    model: Learner,
    rows: Rows,
    labels: Sequence[Any],
    tickets: Sequence[Ticket],
    weights: Numbers | None = None,
) -> Answers:
    """Learn rows that were answered earlier, and return those answers. None of the labels may be None."""
    late_rows(model, rows, labels, tickets, weights).teach(model)
    return as_served(tickets, labels if model.task.has_classes else None)
