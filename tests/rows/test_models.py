"""What the reading's promises come to in a trained model."""

import datetime
import random

import numpy as np
import pytest
from river import feature_extraction

from stream_ecos import SECoSClassifier


def accuracy(model, examples):
    return np.mean([model.predict_one(x) == y for x, y in examples])


def trained(examples):
    model = SECoSClassifier()
    for x, y in examples:
        model.learn_one(x, y)
    return model


def points(count, seed=0):
    rng = random.Random(seed)
    rows = [{"a": rng.random(), "b": rng.random()} for _ in range(count)]
    return [(x, x["a"] > x["b"]) for x in rows]


@pytest.mark.parametrize(
    "burst",
    [
        [{"a": "N/A", "b": "N/A"}] * 8,
        [{"a": "oops", "b": "oops"}] * 8,
        [{f"junk{i}": 1.0 for i in range(4000)}],
    ],
    ids=["gaps", "words", "names"],
)
def test_a_burst_does_no_harm(burst):
    model, held_out = trained(points(1000)), points(300, 1)
    before, size = accuracy(model, held_out), model.n_nodes
    model.learn_many(burst, [True] * len(burst))
    assert accuracy(model, held_out) >= before - 0.02 > 0.9
    assert model.feature_names == ["a", "b"] and model.n_nodes <= size + len(burst)


def test_a_field_that_turns_into_categories_is_learned_again():
    rng = random.Random(0)
    colours = [
        ({"a": colour, "b": rng.random()}, colour == "red")
        for colour in rng.choices(["red", "tan", "blue"], k=2000)
    ]
    assert accuracy(trained(points(1000) + colours[:1700]), colours[1700:]) > 0.95


def test_numbers_and_times_as_text_give_the_same_model():
    rng, start = random.Random(0), datetime.datetime(2026, 1, 1)
    rows = [
        {"at": start + datetime.timedelta(seconds=rng.randrange(365 * 86400)), "z": rng.random()}
        for _ in range(600)
    ]
    native = [(x, x["at"].month > 6) for x in rows]
    spelled = [({name: str(value) for name, value in x.items()}, y) for x, y in native]
    first, second = trained(native[:400]), trained(spelled[:400])
    assert [first.predict_proba_one(x) for x, _ in spelled] == [
        second.predict_proba_one(x) for x, _ in native
    ]
    assert accuracy(first, native[400:]) > 0.9


def messages(count):
    rng, topics = random.Random(0), {"card": ["card", "pin", "blocked"], "loan": ["loan", "rate", "repay"]}
    for topic in rng.choices(list(topics), k=count):
        words = [f"word{int(rng.paretovariate(0.3))}" for _ in range(8)] + [rng.choice(topics[topic])]
        yield " ".join(rng.sample(words, len(words))), topic


@pytest.mark.parametrize("form", ["text", "list", "tfidf"])
def test_words_are_learned_without_columns(form):
    tfidf = feature_extraction.TFIDF()
    prepare = {
        "text": lambda text: {"message": text},
        "list": lambda text: {"message": text.split()},
        "tfidf": lambda text: tfidf.learn_one(text) or tfidf.transform_one(text),
    }[form]
    examples = [(prepare(text), topic) for text, topic in messages(1000)]
    model = trained(examples[:800])
    assert accuracy(model, examples[800:]) > 0.9 and len(model.feature_names) <= 3
