from collections import Counter
from random import Random
from statistics import fmean

import pytest

from stream_ecos.rbf.operators import Breeder, mutation_odds, punished, size

CANDIDATES = [range(50), range(50, 52), range(52, 53), range(53, 100)]


def assert_valid(chromosome, most):
    for genes, rows in zip(chromosome, CANDIDATES, strict=True):
        assert 1 <= len(genes) <= most
        assert list(genes) == sorted(set(genes))
        assert set(genes) <= set(rows)


@pytest.mark.parametrize("most", [1, 2, 7])
def test_no_operator_duplicates_a_gene_or_empties_or_overfills_a_class(most):
    breeder = Breeder(CANDIDATES, most, Random(0))
    mother = breeder.drawn([most] * 4)
    for _ in range(500):
        father = breeder.newcomer()
        child = breeder.pooled(mother, father)
        mother = breeder.mutated(child)
        for chromosome in (father, child, mother):
            assert_valid(chromosome, most)


def test_pooling_draws_from_both_parents_around_their_mean_size():
    breeder = Breeder(CANDIDATES, 7, Random(0))
    mother, father = ((0, 1), (50,), (52,), (60, 61)), ((2, 3, 4, 5), (51,), (52,), (62, 63, 64, 65))
    children = [breeder.pooled(mother, father) for _ in range(1000)]
    assert {gene for child in children for genes in child for gene in genes} == set(sum(mother + father, ()))
    assert fmean(map(size, children)) == pytest.approx(8, abs=0.15)
    assert len(set(map(size, children))) > 3


def test_pooling_twins_adds_nothing():
    twin = ((0, 1, 2), (50,), (52,), (60, 61))
    breeder = Breeder(CANDIDATES, 7, Random(0))
    assert max(size(breeder.pooled(twin, twin)) for _ in range(100)) == size(twin)


def test_mutation_touches_one_class():
    breeder = Breeder(CANDIDATES, 7, Random(0))
    parent = breeder.newcomer()
    changed = {sum(a != b for a, b in zip(parent, breeder.mutated(parent), strict=True)) for _ in range(200)}
    assert changed == {0, 1}


def test_mutations_happen_at_the_stated_rates():
    breeder = Breeder([range(10_000)], 7, Random(0))
    children = [breeder.mutated(((0, 1),))[0] for _ in range(5000)]
    sizes = Counter(map(len, children))
    assert sizes[3] / 5000 == pytest.approx(5 / 7 * 0.67, abs=0.02)
    assert sizes[1] / 5000 == pytest.approx(2 / 7 * 0.875, abs=0.02)
    assert fmean(genes != (0, 1) for genes in children if len(genes) == 2) == pytest.approx(0.3, abs=0.04)


def test_adding_and_removing_balance_just_above_three_centroids():
    add, remove = mutation_odds(3.04, 7)
    assert add == pytest.approx(remove, abs=0.002)


def test_only_centroids_past_the_third_are_punished():
    assert punished(90.0, ((1, 2, 3), (4,))) == 90.0
    assert punished(90.0, ((1, 2, 3, 4, 5), (6,))) == pytest.approx(90 - 0.0138 / 2 * 2 * 90)
