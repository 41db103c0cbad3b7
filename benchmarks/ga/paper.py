"""The experiment of Watts and Kasabov on the speech: a network for each vowel, adapted to two new speakers."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.streams import NOT_FEATURES, show, speech
from stream_ecos import SECoSRegressor, optimise
from stream_ecos.evolution.genetic import Breeder, Genome, Score, evolve
from stream_ecos.secos.objectives import PAPER_GENES, PaperObjective
from tests.reference import Reference

VOWELS = ("IH", "EH", "AE")
Sets = dict[str, tuple[np.ndarray, np.ndarray]]


class Corpus:
    def __init__(self, data: Path) -> None:
        self.frame = speech(data)
        values = self.frame.drop(columns=NOT_FEATURES).to_numpy()
        self.values = (values - values.min()) / (values.max() - values.min())

    def sets(self, vowel: str, seed: int, new_speakers: tuple[str, ...] = ("ls19", "ls26")) -> Sets:
        """A: two speakers, all phones. B, C and H: the three vowels of new speakers, split 2:1:1 by utterance."""
        frame = self.frame
        new = (frame["speaker"].isin(new_speakers) & frame["label"].isin(VOWELS)).to_numpy()
        utterances = np.random.default_rng(seed).permutation(frame["utterance"][new].unique().tolist())
        rows = {"A": np.flatnonzero(frame["speaker"].isin(("bdl", "slt")))[:10_175]}
        for name, part in zip(
            "BCH", np.split(utterances, [len(utterances) // 2, len(utterances) * 3 // 4]), strict=True
        ):
            rows[name] = np.flatnonzero(new & frame["utterance"].isin(part).to_numpy())
        return {
            name: (self.values[i], (frame["label"].to_numpy()[i] == vowel) * 1.0) for name, i in rows.items()
        }


def _trained(model: SECoSRegressor, rows: tuple[np.ndarray, np.ndarray]) -> SECoSRegressor:
    model = model.copy()
    model.learn_many(*rows)
    return model


def tables(data: Path) -> None:
    corpus = Corpus(data)
    ways: dict[str, dict[str, Any]] = {
        "GA, Eq. 5 as printed (VI)": {},
        "GA, size weight 3": {"size_weight": 3},
        "GA, no order genes": {"order_genes": False},
        "Random search, 400 tries": {"population": 400, "generations": 1},
    }
    results: dict[tuple[str, str], list[list[float]]] = {}
    for seed in range(5):
        for vowel in VOWELS:
            sets = corpus.sets(vowel, seed)
            first = _trained(SECoSRegressor.paper(), sets["A"])
            models = {"Trained on A (IV)": first, "Trained further on B (VII)": _trained(first, sets["B"])}
            models |= {
                way: optimise(first, sets["B"], sets["C"], seed=seed, **how).model
                for way, how in ways.items()
            }
            for way, model in models.items():
                rates = []
                for X, y in sets.values():
                    right = model.predict_many(X).round() == y
                    rates += [100 * right[y == 1].mean(), 100 * right[y == 0].mean()]
                line = [model.n_nodes, model.n_nodes - first.n_nodes, *rates, np.mean(rates[-2:])]
                for key in (vowel, "all"):
                    results.setdefault((way, key), []).append(line)

    def lines(keys: tuple[str, ...]) -> Iterator[list[Any]]:
        for way in models:
            for key in keys:
                nodes, added, *rates, balanced = np.mean(results[way, key], axis=0).tolist()
                pairs = (
                    f"{positive:.0f} / {negative:.0f}" for positive, negative in np.reshape(rates, (-1, 2))
                )
                yield [way, key, round(nodes), round(added), *pairs, balanced]

    header = ["Network", "Vowel", "Nodes", "Added", "A", "B", "C", "Held out", "Held out, balanced"]
    print("Rows at the last seed:", ", ".join(f"{name} {len(y)}" for name, (_, y) in sets.items()))
    show("The paper's tables, by vowel", header, lines(VOWELS))
    show("The paper's tables", header, lines(("all",)))


def _numpy_run(first: SECoSRegressor, train: Any, test: Any) -> float:
    """The same search, with each individual trained and recalled by the tests' NumPy network."""
    net, start = first.network.net, first.n_nodes
    (X, y), (X2, y2) = (
        (values.astype(np.float32), targets.astype(np.float32)) for values, targets in (train, test)
    )

    def score(genome: Genome) -> Score:
        network = Reference(
            X.shape[1],
            1,
            dict(zip(PAPER_GENES, genome.values, strict=True)),
            False,
            start + len(y),
            np.float32,
        )
        network.incoming[:start], network.outgoing[:start], network.n = (
            net.incoming[:start, : net.state["n_inputs"]],
            net.outgoing[:start],
            start,
        )
        for i in genome.order:
            network.learn(X[i], y[i : i + 1])
        errors = [
            np.mean(np.round([network.recall(x)[3][0] for x in rows]) != truth)
            for rows, truth in ((X, y), (X2, y2))
        ]
        return Score(sum(1 / (1 + e) for e in (*errors, abs(network.n - start) / len(y))), network.n)

    breeder = Breeder(
        list(PAPER_GENES.values()), len(y), PaperObjective.mutation_rate, np.random.default_rng(0)
    )
    current = breeder.in_order([first.parameters[name] for name in PAPER_GENES])
    genomes = [current, *(breeder.mutated(current, 1) for _ in range(19))]
    return evolve(breeder, genomes, score, generations=20, threads=1)[1][-1].best_fitness


def speed(data: Path) -> None:
    sets = Corpus(data).sets("IH", 0, ("ls19", "ls26", "ls27", "kathleen"))
    first = SECoSRegressor.paper()
    for x, y in zip(*sets["A"], strict=True):
        if first.n_nodes < 700:
            first.learn_many(x[None], [y])
    train, test = ((X[:rows], y[:rows]) for (X, y), rows in ((sets["B"], 1040), (sets["C"], 519)))
    runs = {
        "NumPy": lambda: _numpy_run(first, train, test),
        "`optimise`, one thread": lambda: optimise(first, train, test, threads=1).history[-1].best_fitness,
        "`optimise`": lambda: optimise(first, train, test).history[-1].best_fitness,
    }

    def lines() -> Iterator[list[Any]]:
        slowest = 0.0
        for name, run in runs.items():
            start = time.perf_counter()
            fitness = run()
            seconds = time.perf_counter() - start
            slowest = slowest or seconds
            yield [name, f"{seconds:.2f}", slowest / seconds, f"{fitness:.4f}"]

    print(f"20 x 20; {len(train[1])} train and {len(test[1])} test rows; {first.n_nodes} nodes")
    show("The paper's run", ["Version", "Seconds", "Times faster", "Best fitness"], lines())
