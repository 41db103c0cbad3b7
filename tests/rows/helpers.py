import numpy as np

from stream_ecos.rows import Reading


def bits(cells):
    """Cells as integers, with one value for all that are missing."""
    from stream_ecos.rows.cells import present

    return np.where(present(cells), cells.view(np.int64), -1).tolist()


def unpacked(piece):
    """For each row, its cells, its terms and the columns cleared after it."""
    starts, hashes, amounts = piece.terms
    rows = []
    for i, cells in enumerate(bits(piece.cells)):
        span = slice(starts[i], starts[i + 1])
        terms = sorted(zip(hashes[span].tolist(), amounts[span].tolist(), strict=True))
        rows.append((cells, terms, piece.clear if i == len(piece.cells) - 1 else ()))
    return rows


def learn(reading, rows):
    return [row for piece in reading.many(rows, np.ones(len(rows), bool)) for row in unpacked(piece)]


def look(reading, x):
    return unpacked(reading.one(x))[0]


def trained(rows, **options):
    reading = Reading(**options)
    learn(reading, rows)
    return reading


def state(reading):
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in reading.to_state().items()}
