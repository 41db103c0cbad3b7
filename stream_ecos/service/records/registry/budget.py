"""A bound on what a binary record may unfold into, since a schema can make many values of a few bytes."""

from stream_ecos.service.reasons import Reason, Rejection

MAX_VALUES = 2_000_000
_FREE_VALUES = 10_000
_VALUES_A_BYTE = 32


class Budget:
    def __init__(self) -> None:
        self._limit = self._left = 0

    def start(self, size: int) -> None:
        self._limit = self._left = min(MAX_VALUES, _FREE_VALUES + _VALUES_A_BYTE * size)

    def spend(self, values: int) -> None:
        self._left -= values
        if self._left < 0:
            raise Rejection(Reason.TOO_LARGE, f"the record unfolds into more than {self._limit} values")
