"""Every feature through every interface, at a usual size and at ten times that.

python -m benchmarks.interfaces [python] [tuning] [files] [commands] [service]

The data is generated here, and no default was chosen on it. `service` needs Java and Maven.
"""

import argparse
import gzip
import http.client
import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import soundfile

import stream_ecos as se
from stream_ecos.tables import read_table
from tests.rig import Broker, Daemon

ROWS = 10_000
FEATURES = 30
COMMAND = Path(sys.executable).with_name("stream-ecos")

Case = tuple[str, str, int, Callable[[int], Callable[[], Any]]]
"""A name, what its size counts, the usual size, and a function that sets up the work for a size."""


@cache
def data(rows: int, features: int = FEATURES) -> tuple[pd.DataFrame, list[str]]:
    """Twelve overlapping classes of five clusters each, in units from 0.01 to 10,000."""
    random = np.random.default_rng(8)
    centres, units = random.normal(size=(60, features)), 10 ** random.uniform(-2, 4, features)
    cluster = random.integers(60, size=rows)
    values = (centres[cluster] + random.normal(0, 1.6, (rows, features))) * units
    return pd.DataFrame(values.round(4)).add_prefix("x"), [f"class{c % 12}" for c in cluster]


def untidy(frame: pd.DataFrame) -> pd.DataFrame:
    """A tenth of the values missing, and three columns of categories."""
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    return frame.assign(
        **{c: "bin" + frame[c].rank(pct=True).mul(8).round().astype(str) for c in frame.columns[:3]}
    )


def trained(rows: int = ROWS, features: int = FEATURES, **parameters: Any) -> Any:
    model = se.SECoSClassifier(**parameters)
    model.learn_many(*data(rows, features))
    return model


def row_loop(
    kind: Any, shape: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame, numeric: bool = False
) -> Any:
    def set_up(rows: int) -> Callable[[], None]:
        frame, labels = data(rows)
        stream = list(
            zip(shape(frame).to_dict("records"), frame.sum(axis=1) if numeric else labels, strict=True)
        )

        def work() -> None:
            model = kind()
            for x, y in stream:
                model.predict_one(x)
                model.learn_one(x, y)

        return work

    return set_up


def batch(method: str, shape: Callable[[pd.DataFrame], Any], kind: Any = None) -> Any:
    def set_up(rows: int) -> Callable[[], Any]:
        frame, labels = data(rows)
        X = shape(frame)
        if method.startswith("predict"):
            model = se.SECoSClassifier()
            model.learn_many(X[:ROWS], labels[:ROWS])
            return lambda: getattr(model, method)(X)
        y = frame.sum(axis=1).to_numpy() if kind is se.SECoSRegressor else labels
        return lambda: getattr((kind or se.SECoSClassifier)(), method)(X, y)

    return set_up


def python(folder: Path) -> Iterator[Case]:
    yield "`predict_one` and `learn_one`", "rows", ROWS, row_loop(se.SECoSClassifier)
    yield "The same, with gaps and categories", "rows", ROWS, row_loop(se.SECoSClassifier, untidy)
    yield "The same, regressor", "rows", ROWS, row_loop(se.SECoSRegressor, numeric=True)
    shapes = {
        "NumPy": pd.DataFrame.to_numpy,
        "pandas": pd.DataFrame,
        "polars": pl.from_pandas,
        "pandas with gaps and categories": untidy,
    }
    for name, shape in shapes.items():
        yield f"`test_then_train`, {name}", "rows", ROWS, batch("test_then_train", shape)
    yield (
        "`test_then_train`, regressor",
        "rows",
        ROWS,
        batch("test_then_train", pd.DataFrame, se.SECoSRegressor),
    )
    for method in ("learn_many", "predict_many", "predict_proba_many"):
        yield f"`{method}`, pandas", "rows", ROWS, batch(method, pd.DataFrame)

    def on_model(work: Callable[[Any, list[dict]], Any]) -> Any:
        def set_up(features: int) -> Callable[[], Any]:
            model, rows = trained(features=features), data(ROWS, features)[0][:100].to_dict("records")
            se.save(model, folder / "model")
            return lambda: work(model, rows)

        return set_up

    for name in ("predict_proba_one", "novelty_one", "explain_one", "debug_one"):
        yield (
            f"100 x `{name}`",
            "features",
            FEATURES,
            on_model(lambda m, rows, n=name: [*map(getattr(m, n), rows)]),
        )
    yield "`node_table`", "features", FEATURES, on_model(lambda model, _: model.node_table())
    yield "`save`", "features", FEATURES, on_model(lambda model, _: se.save(model, folder / "model"))
    yield "`load`", "features", FEATURES, on_model(lambda *_: se.load(folder / "model"))
    yield (
        "Pickle and unpickle",
        "features",
        FEATURES,
        on_model(lambda model, _: pickle.loads(pickle.dumps(model))),
    )


def tuning(folder: Path) -> Iterator[Case]:
    def one_run(rows: int) -> Callable[[], Any]:
        model = trained(2000)
        X, y = (part[2000:] for part in data(2000 + rows))
        cut = 2 * rows // 3
        return lambda: se.optimise(model, (X[:cut], y[:cut]), (X[cut:], y[cut:]))

    def predict(rows: int) -> Callable[[], Any]:
        model = se.GARBFClassifier(random_state=0).fit(*data(500))
        return lambda: model.predict(data(rows)[0])

    yield "`optimise`, 20 x 20", "rows", 600, one_run
    yield "`SelfOptimisingClassifier`, row loop", "rows", ROWS // 2, row_loop(se.SelfOptimisingClassifier)
    yield (
        "`GARBFClassifier.fit`",
        "rows",
        500,
        lambda n: lambda: se.GARBFClassifier(random_state=0).fit(*data(n)),
    )
    yield "`GARBFClassifier.predict`", "rows", ROWS, predict
    yield "`GARBFStreamClassifier`, row loop", "rows", ROWS // 2, row_loop(se.GARBFStreamClassifier)


def written(folder: Path, rows: int, name: str = "d.csv") -> Path:
    frame, labels = data(rows)
    table = pl.from_pandas(untidy(frame) if "untidy" in name else frame).with_columns(label=pl.Series(labels))
    path = folder / name
    if name.endswith(".parquet"):
        table.write_parquet(path)
    elif name.endswith(".jsonl"):
        table.write_ndjson(path)
    elif name.endswith(".arff"):
        head = ["@relation d", *(f"@attribute {column} numeric" for column in frame.columns)]
        head += [f"@attribute label {{{','.join(set(labels))}}}", "@data"]
        path.write_text("\n".join([*head, table.write_csv(include_header=False)]))
    else:
        text = table.write_csv(separator=";", decimal_comma=True) if "untidy" in name else table.write_csv()
        path.write_bytes(gzip.compress(text.encode(), 1) if name.endswith(".gz") else text.encode())
    return path


def files(folder: Path) -> Iterator[Case]:
    def read(name: str) -> Any:
        return lambda rows: lambda path=written(folder, rows, name): read_table(path)  # noqa: B008

    yield "Read CSV", "rows", ROWS, read("d.csv")
    yield "Read CSV, gzip", "rows", ROWS, read("d.csv.gz")
    yield "Read CSV with decimal commas, gaps and categories", "rows", ROWS, read("untidy.csv")
    yield "Read Parquet", "rows", ROWS, read("d.parquet")
    yield "Read JSON Lines", "rows", ROWS, read("d.jsonl")
    yield "Read ARFF", "rows", ROWS, read("d.arff")


def command(*words: Any) -> Callable[[], Any]:
    return lambda: subprocess.run([COMMAND, *map(str, words)], check=True, capture_output=True)


def commands(folder: Path) -> Iterator[Case]:
    def prepare(seconds: int) -> Callable[[], Any]:
        corpus = Path(tempfile.mkdtemp(dir=folder))
        for number in range(seconds // 4):
            soundfile.write(
                corpus / f"{number}.wav", np.random.default_rng(number).normal(0, 0.1, 176_400), 44_100
            )
            (corpus / f"{number}.lab").write_text(
                "".join(f"{i / 10} {(i + 1) / 10} p{i}\n" for i in range(40))
            )
        return command("prepare", corpus, folder / "frames.parquet")

    def scenario(rows: int) -> Callable[[], Any]:
        (folder / "s.toml").write_text("[[phase]]\nlabel_delay = 100\nlabel_noise = 0.1\n")
        return command("simulate", folder / "s.toml", written(folder, rows))

    first = "import stream_ecos; stream_ecos.SECoSClassifier().learn_one({'a': 1}, 0)"
    yield "`stream-ecos --help`", "", 0, lambda _: command("--help")
    yield (
        "Python's start to the first row learned",
        "",
        0,
        lambda _: lambda: subprocess.check_call([sys.executable, "-c", first]),
    )
    yield "`evaluate`", "rows", ROWS, lambda rows: command("evaluate", written(folder, rows))
    yield (
        "`evaluate --plot`",
        "rows",
        ROWS,
        lambda n: command("evaluate", written(folder, n), "--plot", folder / "p.png"),
    )
    yield (
        "`evaluate --optimise`",
        "rows",
        ROWS,
        lambda rows: command("evaluate", written(folder, rows), "--optimise"),
    )
    yield "`optimise`", "rows", ROWS, lambda rows: command("optimise", written(folder, rows))
    yield "`simulate`, late labels", "rows", ROWS, scenario
    yield "`prepare`, 44.1 kHz", "seconds of audio", 200, prepare


def service(folder: Path) -> Iterator[Case]:
    with Broker(folder / "kafka") as broker:

        def replay(rows: int, topic: str = "") -> Callable[[], Any]:
            where = ("--brokers", broker.address, "--topic", topic or broker.create_topic())
            return command("replay", written(folder, rows), *where)

        def consume(rows: int) -> Callable[[], Any]:
            replay(rows, topic := broker.create_topic())()

            def work() -> None:
                home = Path(tempfile.mkdtemp(dir=folder))
                states[rows] = (
                    Daemon(broker.address, topic, home, "--until-end", "--group", home.name).finish().state
                )

            return work

        states: dict[int, Path] = {}
        yield "`replay` to Kafka", "rows", ROWS, replay
        yield "`run --until-end`, start and checkpoint included", "rows", ROWS, consume
        yield "`inspect`", "rows learned", ROWS, lambda n: command("inspect", states.get(n, states[ROWS]))
        yield (
            "`export`",
            "rows learned",
            ROWS,
            lambda n: command("export", states.get(n, states[ROWS]), folder / "m"),
        )

        replay(ROWS, topic := broker.create_topic())()
        where = ("--brokers", broker.address, "--topic", topic, "--state", folder / "state")
        yield "`check`", "", 0, lambda _: command("check", *where)
        daemon = Daemon(broker.address, topic, folder, optimiser__enabled=False)
        try:
            daemon.wait_for(lambda: daemon.metric("records_total") == ROWS)
            time.sleep(0.5)  # The loop is idle again.
            connection = http.client.HTTPConnection(daemon.address)

            def ask(path: str, body: Any = None) -> Callable[[], None]:
                content = body and json.dumps(body).encode()

                def work() -> None:
                    connection.request(
                        "POST" if body else "GET", path, content, {"Content-Type": "application/json"}
                    )
                    response = connection.getresponse()
                    assert response.read() and response.status == 200, response.status

                return work

            rows = data(ROWS)[0][:1000].to_dict("records")
            yield "`POST /predict`, one row", "", 0, lambda _: ask("/predict", {"features": rows[0]})
            yield "`POST /predict`, a batch", "rows", 100, lambda n: ask("/predict", {"features": rows[:n]})
            yield (
                "`POST /predict`, explained",
                "rows",
                10,
                lambda n: ask("/predict?explain=true", {"features": rows[:n]}),
            )
            for path in ("/metrics", "/status", "/model"):
                yield f"`GET {path}`", "", 0, lambda _, path=path: ask(path)
        finally:
            daemon.kill()


def median_seconds(work: Callable[[], Any]) -> float:
    """Of up to nine runs: as many as start within two seconds."""
    times: list[float] = []
    while len(times) < 9 and sum(times) < 2:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def shown(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def main() -> None:
    groups = {group.__name__: group for group in (python, tuning, files, commands, service)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(groups))
    chosen = parser.parse_args().groups or list(groups)
    if unknown := set(chosen) - set(groups):
        parser.error(f"no group {unknown.pop()}")
    print(
        "| Feature and interface | Usual size | Time | At ten times the size | Growth |",
        "|---|--:|--:|--:|--:|",
        sep="\n",
    )
    for name in chosen:
        with tempfile.TemporaryDirectory() as folder:
            for title, unit, size, set_up in groups[name](Path(folder)):
                (work := set_up(size))()  # The first run may compile.
                usual = median_seconds(work)
                cells = ["", shown(usual), "", ""]
                if size:
                    large = median_seconds(set_up(10 * size))
                    cells = [f"{size:,} {unit}", shown(usual), shown(large), f"{large / usual:.1f}x"]
                print("|", " | ".join([title, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
