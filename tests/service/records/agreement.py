"""Whether a daemon, on rows in some format, gives the answers of a model in Python. Tests and benchmarks share it."""

import json
import subprocess
import sys
import urllib.request

import stream_ecos


def answers_in_python(rows):
    """The prediction for each row and its confidence, a dict at a time."""
    model, answers = stream_ecos.SECoSClassifier(), []
    for row in rows:
        x = features_of(row)
        answers.append(answer_of(model, x))
        model.learn_one(x, row["label"])
    return answers


def features_of(row):
    return {name: value for name, value in row.items() if name != "label"}


def answer_of(model, x):
    """A model that knows one class gives no confidence."""
    prediction = model.predict_one(x)
    return prediction, model.predict_proba_one(x)[prediction] if len(model.classes) > 1 else None


def answers_on_topic(broker, topic):
    return [(answer["prediction"], answer["confidence"]) for answer in broker.read(f"{topic}.predictions")]


def answers_at_predict(daemon, rows):
    request = urllib.request.Request(f"{daemon.url}/predict", json.dumps(rows).encode())
    with urllib.request.urlopen(request, timeout=30) as response:
        answer = json.load(response)
    return list(zip(answer["predictions"], answer["confidences"], strict=True))


def answers_of_export(daemon, rows):
    """Of a daemon that has stopped."""
    file = daemon.state.parent / "exported.secos"
    command = [sys.executable, "-m", "stream_ecos", "export", daemon.state, file]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    model = stream_ecos.load(file)
    return [answer_of(model, features_of(row)) for row in rows]
