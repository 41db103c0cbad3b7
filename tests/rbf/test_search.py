from random import Random
from statistics import fmean

import pytest

from stream_ecos.rbf.operators import Breeder
from stream_ecos.rbf.search import LIFE_SPAN, Individual, born, evolve, next_generation, select


def people(fitnesses, life):
    return [Individual(((row,),), fitness, life) for row, fitness in enumerate(fitnesses)]


def step(population, seed):
    random = Random(seed)
    return next_generation(population, Breeder([range(100)], 7, random), lambda new: [1.0] * len(new), random)


def test_selection_is_in_proportion_to_fitness_and_without_replacement():
    population, random = people([10, 30, 60, 0], 1), Random(0)
    draws = [select(population, 3, random) for _ in range(3000)]
    assert all(set(drawn) == set(population[:3]) for drawn in draws)
    firsts = [fmean(drawn[0] is one for drawn in draws) for one in population]
    assert firsts == pytest.approx([0.1, 0.3, 0.6, 0], abs=0.03)
    seconds = [drawn[1] is population[1] for drawn in draws if drawn[0] is population[2]]
    assert fmean(seconds) == pytest.approx(0.75, abs=0.03)


def test_life_span_follows_fitness_relative_to_the_mean():
    assert born(((0,),), 90.0, 60.0).life == 1.5 * LIFE_SPAN
    assert born(((0,),), 0.0, 0.0).life == LIFE_SPAN


def test_children_replace_the_weakest_and_their_parents_age():
    before = people(range(10, 90, 10), life=5)
    after = step(before, 0)
    assert len(after) == 8
    assert set(before) - set(after) == set(before[:2])
    assert sorted(one.life for one in before) == [4] * 4 + [5] * 4


def test_a_child_takes_its_dead_parents_place_and_the_weakest_lives():
    before = people([0, 0, 50, 99], life=5)
    before[3].life = 1
    after = step(before, 0)
    assert len(after) == 4
    assert set(before) - set(after) == {before[3]}


def test_the_population_keeps_its_size_when_both_parents_die():
    before = people([0, 0, 50, 99], life=1)
    after = step(before, 0)
    assert len(after) == 4
    assert set(before) & set(after) == set(before[:2])


def run(score, **limits):
    random = Random(0)
    breeder = Breeder([range(100)] * 2, 7, random)
    return evolve(breeder, lambda new: [score(one) for one in new], random, population=30, **limits)


def test_evolution_climbs_and_remembers_the_fittest_that_ever_lived():
    def score(chromosome):
        return fmean(sum(chromosome, ()))

    seen = []
    ranked, history = run(score, generations=60, patience=60, progress=seen.append)
    assert seen == history
    assert [line.number for line in history] == list(range(61))
    assert history[-1].mean_fitness > history[0].mean_fitness + 25
    assert score(ranked[0]) == max(line.best_fitness for line in history)


@pytest.mark.parametrize("fitness", [0.0, 50.0])
def test_evolution_stops_when_nothing_improves(fitness):
    assert run(lambda _: fitness, generations=100, patience=5)[1][-1].number == 5
