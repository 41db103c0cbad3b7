"""The operators of the SECoS genetic algorithm."""

import numpy as np

from stream_ecos.evolution.genetic import Breeder, Genome, Score, evolve


def breeder(mutation_rate, n_places=30):
    return Breeder([lambda rng: rng.uniform(5, 6)] * 4, n_places, mutation_rate, np.random.default_rng(0))


def test_a_child_takes_each_gene_from_a_parent_and_its_order_is_a_permutation():
    breed, seen = breeder(0), set()
    mother, father = Genome((0,) * 4, np.linspace(0, 0.4, 30)), Genome((1,) * 4, np.linspace(1, 0.6, 30))
    for _ in range(200):
        child = breed.child(mother, father)
        cut = np.sum(child.places < 0.5)
        assert child.places.tolist() == [*mother.places[:cut], *father.places[cut:]]
        assert sorted(child.order) == list(range(30))
        seen.add(child.values)
    assert len(seen) == 2**4


def test_mutation_draws_genes_afresh_at_its_rate():
    breed = breeder(0)
    values = np.array([breed.mutated(breed.in_order([0] * 4), 0.25).values for _ in range(500)])
    assert np.all((values == 0) | (values >= 5))
    assert 0.22 < np.mean(values > 0) < 0.28


def test_the_fittest_survives_and_tournaments_favour_the_fit():
    breed = breeder(0)
    genomes = [breed.in_order([i] * 4) for i in range(100)]
    children = breed.next_generation(genomes, np.arange(100.0))
    assert (len(children), children[0]) == (100, genomes[-1])
    assert 68 < np.mean([child.values for child in children]) < 82  # the best of three averages 75


def test_a_genome_is_scored_once_and_patience_ends_a_stalled_run():
    breed, scored = breeder(0, n_places=0), []

    def score(genome):
        scored.append(genome.values)
        return Score(1.0, 1)

    _, history = evolve(breed, [breed.in_order([0] * 4)] * 10, score, generations=20, patience=3)
    assert (len(scored), len(history)) == (1, 4)
