"""The latest rows of some columns, in a ring."""

import numpy as np


class Window:
    def __init__(self, size: int) -> None:
        self._size = size
        self._columns: dict[str, np.ndarray] = {}
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._size)

    def extend(self, **columns: np.ndarray) -> None:
        """Every call gives the same names, each with one value for each new row."""
        count = len(next(iter(columns.values())))
        places = (self._added + np.arange(count)[-self._size :]) % self._size
        for name, values in columns.items():
            if name not in self._columns:
                self._columns[name] = np.zeros(self._size, values.dtype)
            self._columns[name][places] = values[-self._size :]
        self._added += count

    def last(self, name: str, rows: int) -> np.ndarray:
        """A copy of up to `rows` values, the oldest first."""
        return self._columns[name][np.arange(self._added - min(rows, len(self)), self._added) % self._size]
