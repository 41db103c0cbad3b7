"""The bundled corpus: synthetic speech from espeak-ng voices, made by `simulators/make_corpus.py`."""

from pathlib import Path

from stream_ecos.tables import Table, read_table

CORPUS = Path(__file__).parent / "data" / "phonemes.parquet"


def read_corpus(key: str | None = None) -> Table:
    return read_table(CORPUS, drop=("speaker", "utterance"), key=key)
