"""Loans, with only those that go bad labelled."""

import json

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from benchmarks.labels.lab import DAY, messages, new_topic, now, run, send
from benchmarks.tables import show

_GAP_MS = 60_000
_WAIT_ROWS = 100


def positives(data):
    table = pd.read_parquet(data / "events" / "loans.parquet")
    truth, features = table.pop("label").tolist(), table.to_dict("records")
    start, rng = now() - 10 * DAY, np.random.default_rng(0)

    def line(name, delay_of, **settings):
        timed = [(i, {"id": i, "features": row}) for i, row in enumerate(features)]
        delays = ((i, delay_of(label)) for i, label in enumerate(truth))
        timed += [(i + delay, {"id": i, "label": truth[i]}) for i, delay in delays if delay is not None]
        timed.sort(key=lambda pair: pair[0])
        topic = send(new_topic(), ((value, {"timestamp": start + int(at * _GAP_MS)}) for at, value in timed))
        result = run(topic, answers__positive=True, **settings)
        answers = [json.loads(message.value()) for message in messages(f"{topic}.predictions")]
        pairs = [(truth[a["id"]], a["probability"]) for a in answers if a["probability"] is not None]
        if not pairs:
            return name, result.learned, 0, "", "", "", "", result.warned
        y, p = map(np.array, zip(*pairs, strict=True))
        scores = roc_auc_score(y, p), average_precision_score(y, p), log_loss(y, p.clip(1e-6, 1 - 1e-6))
        rates = f"{p.mean():.2%} against {y.mean():.2%}"
        return name, result.learned, len(pairs), *(f"{score:.3f}" for score in scores), rates, result.warned

    def early(label):
        return rng.uniform(0.1, _WAIT_ROWS - 1) if label else None

    waiting = {"labels__default": False, "labels__wait_seconds": _WAIT_ROWS * _GAP_MS / 1000}
    cases = [
        ("All, 100 rows late", lambda _: _WAIT_ROWS + 0.5, {}),
        ("Positives, with a default and a wait of 100 rows", early, waiting),
        ("Positives, with neither", early, {}),
    ]
    header = ["Labels", "Learned", "Answers with a probability", "AUC", "Average precision", "Log loss"]
    header += ["Mean probability", "Warned of"]
    show("Labels only for positives", header, (line(name, delay, **more) for name, delay, more in cases))
