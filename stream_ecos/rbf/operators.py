"""The chromosome and the operators that vary it."""

from collections.abc import Sequence
from random import Random

Chromosome = tuple[tuple[int, ...], ...]
"""For each class, the rows that K-means starts from: distinct, ascending, and at least one."""

GAMMA_ADD = 0.67
GAMMA_REMOVE = 0.875
P_SWAP = 0.3
FREE_CENTROIDS = 3
"""Centroids that a class may have unpunished."""
PUNISHMENT = 0.0138
SIZE_SPREAD = 1.0
"""Standard deviation of an offspring's number of genes."""


def size(chromosome: Chromosome) -> int:
    return sum(map(len, chromosome))


def punished(accuracy: float, chromosome: Chromosome) -> float:
    """`accuracy`, less 1.38% of it for each centroid past the third, averaged over the classes."""
    excess = sum(max(len(genes) - FREE_CENTROIDS, 0) for genes in chromosome)
    return accuracy * max(1 - PUNISHMENT * excess / len(chromosome), 0.0)


def mutation_odds(genes: int, most: int) -> tuple[float, float]:
    """The probabilities that a class of `genes` starts gains one, and that it loses one.

    The paper prints the two fractions the other way round, which would fill a full class and empty a
    small one. This way they balance at 3.04 centroids of 7.
    """
    return (most - genes) / most * GAMMA_ADD, genes / most * GAMMA_REMOVE


class Breeder:
    """Makes chromosomes of 1 to `most` genes a class, out of each class's `candidates`."""

    def __init__(self, candidates: Sequence[Sequence[int]], most: int, random: Random) -> None:
        self._candidates = candidates
        self._most = most
        self._random = random

    def drawn(self, counts: Sequence[int]) -> Chromosome:
        """Random starts, as many for each class as `counts` asks and its candidates allow."""
        return tuple(
            tuple(sorted(self._random.sample(rows, min(count, len(rows)))))
            for rows, count in zip(self._candidates, counts, strict=True)
        )

    def newcomer(self) -> Chromosome:
        """A random individual. Its counts are binomial, with a mean of 3 when `most` is 7."""
        chance = self._random.random
        return self.drawn(
            [1 + sum(chance() < 1 / 3 for _ in range(self._most - 1)) for _ in self._candidates]
        )

    def pooled(self, mother: Chromosome, father: Chromosome) -> Chromosome:
        """Gene pooling: a draw from both parents' genes, of about their mean size."""
        pool = [
            (label, gene)
            for label, (hers, his) in enumerate(zip(mother, father, strict=True))
            for gene in sorted({*hers, *his})
        ]
        self._random.shuffle(pool)
        spare = round(self._random.gauss((size(mother) + size(father)) / 2, SIZE_SPREAD)) - len(mother)
        child: list[list[int]] = [[] for _ in mother]
        for label, gene in pool:
            genes = child[label]
            if not genes:
                genes.append(gene)
            elif spare > 0 and len(genes) < self._most:
                genes.append(gene)
                spare -= 1
        return tuple(tuple(sorted(genes)) for genes in child)

    def mutated(self, chromosome: Chromosome) -> Chromosome:
        """In one random class, perhaps add or remove a gene, and perhaps swap one."""
        random = self._random
        label = random.randrange(len(chromosome))
        genes = list(chromosome[label])
        add, remove = mutation_odds(len(genes), self._most)
        chance = random.random()
        if chance < add:
            genes += self._unused(label, genes)
        elif chance < add + remove and len(genes) > 1:
            del genes[random.randrange(len(genes))]
        if random.random() < P_SWAP and (fresh := self._unused(label, genes)):
            genes[random.randrange(len(genes))] = fresh[0]
        return (*chromosome[:label], tuple(sorted(genes)), *chromosome[label + 1 :])

    def _unused(self, label: int, genes: list[int]) -> list[int]:
        """One random candidate that is not among `genes`, or none if all are."""
        rows = self._candidates[label]
        drawn = self._random.sample(rows, min(len(genes) + 1, len(rows)))
        return [row for row in drawn if row not in genes][:1]
