"""A batch in a network's own numbers, and what the network gives back for it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from stream_ecos.learners.answers import PLAIN, AnswerOptions
from stream_ecos.rows.cells import Piece, Terms


class Examples(NamedTuple):
    values: np.ndarray
    """Rows by columns of cells. It may be the caller's own array."""
    targets: np.ndarray
    """A class's number or a regressor's target. NaN for a row that has none."""
    weights: np.ndarray
    """0 for a row that is only answered."""
    delays: np.ndarray | None
    """How many rows were learned between each row's answer and its label. None if that is not known."""
    terms: Terms
    n_classes: int
    """How many there will be once these rows are learned."""

    def cut(self, start: int, stop: int) -> "Examples":
        if (start, stop) == (0, len(self.values)):
            return self
        rows, terms = slice(start, stop), self.terms._replace(starts=self.terms.starts[start : stop + 1])
        delays = None if self.delays is None else self.delays[rows]
        return Examples(
            self.values[rows], self.targets[rows], self.weights[rows], delays, terms, self.n_classes
        )


def rows_of(piece: Piece, start: int, stop: int) -> tuple[np.ndarray, Terms]:
    """The cells and terms of those rows of a piece, which are counted from the start of its batch."""
    if (start, stop) == (piece.start, piece.stop):
        return piece.cells, piece.terms
    start, stop = start - piece.start, stop - piece.start
    return piece.cells[start:stop], piece.terms._replace(starts=piece.terms.starts[start : stop + 1])


def stacked(pieces: Sequence[Piece], width: int) -> tuple[np.ndarray, Terms]:
    """The cells and terms of a batch's pieces. A column that appears later is missing until then."""
    cells = np.full((sum(len(piece.cells) for piece in pieces), width), np.nan)
    counts, hashes, amounts, start = [np.zeros(1, np.int64)], [np.zeros(0, np.int64)], [np.zeros(0)], 0
    for piece in pieces:
        cells[start : (start := start + len(piece.cells)), : piece.cells.shape[1]] = piece.cells
        starts = piece.terms.starts
        counts.append(np.diff(starts))
        hashes.append(piece.terms.hashes[starts[0] : starts[-1]])
        amounts.append(piece.terms.amounts[starts[0] : starts[-1]])
    return cells, Terms(np.concatenate(counts).cumsum(), np.concatenate(hashes), np.concatenate(amounts))


class Outputs(NamedTuple):
    answers: np.ndarray
    """For each row, a class's number (-1 for none) or an estimate."""
    probabilities: np.ndarray
    """Rows by classes, if they were asked for."""
    extras: dict[str, np.ndarray] | None = None


def with_novelty(
    examples: Examples, novelty: Callable[[Piece], float], run: Callable[[Examples, AnswerOptions], Outputs]
) -> Outputs:
    """`run` a row at a time, for a network that works out a row's novelty apart from its answer."""
    parts, novelties = [run(examples.cut(0, 0), PLAIN)], []
    for i in range(len(examples.values)):
        row = examples.cut(i, i + 1)
        novelties.append(novelty(Piece(0, 1, row.values, row.terms)))
        parts.append(run(row, PLAIN))
    answers, probabilities, _ = zip(*parts, strict=True)
    return Outputs(np.concatenate(answers), np.concatenate(probabilities), {"novelty": np.array(novelties)})


class Network(Protocol):
    """The little that the base class asks of a family's network directly."""

    @property
    def n_nodes(self) -> int: ...

    @property
    def nbytes(self) -> int: ...

    def reserve(self, features: int, outputs: int) -> None:
        """Make room for so many columns and classes."""

    def copy(self) -> Self: ...
