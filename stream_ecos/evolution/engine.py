"""Parallel, memoised evaluation of genomes."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, Self, TypeVar

from stream_ecos.machine import usable_cores

Genome = TypeVar("Genome")
Score = TypeVar("Score")


class Evaluator(Generic[Genome, Score]):
    """Scores genomes on a pool of threads, each distinct genome once.

    `score` must be pure and spend its time in kernels that release the GIL. Results then do not depend on
    the number of threads.
    """

    def __init__(
        self, score: Callable[[Genome], Score], key: Callable[[Genome], Hashable], threads: int | None = None
    ) -> None:
        self._score = score
        self._key = key
        self._known: dict[Hashable, Score] = {}
        threads = threads or usable_cores()
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None

    def __call__(self, genomes: Sequence[Genome]) -> list[Score]:
        keys = [self._key(genome) for genome in genomes]
        new = {key: genome for key, genome in zip(keys, genomes, strict=True) if key not in self._known}
        scores = (self._pool.map if self._pool else map)(self._score, new.values())
        self._known.update(zip(new, scores, strict=True))
        return [self._known[key] for key in keys]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
