"""The bundled corpus: synthetic speech from espeak-ng voices, made by `simulators/make_corpus.py`."""

from pathlib import Path

from stream_ecos.tables import Table, read_table

CORPUS = Path(__file__).parent / "data" / "phonemes.parquet"
BESIDE_FEATURES = ("speaker", "utterance")


def read_corpus() -> Table:
    return read_table(CORPUS, drop=BESIDE_FEATURES)
