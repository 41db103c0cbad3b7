"""When the next window opens: by rows, by time, or early because the loss has risen."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stream_ecos.tuning.settings import TuningSettings

if TYPE_CHECKING:
    from river.drift import ADWIN


class Schedule:
    def __init__(self, last_run: int = 0) -> None:
        self.last_run = last_run
        """Rows learned when the last run ended."""
        self._since: float | None = None
        self._detector: ADWIN | None = None
        self._loss = 0.0
        self._drifted = False

    def observe(self, losses: Sequence[float], learned_before: int, settings: TuningSettings) -> bool:
        """Follow losses in [0, 1]. True if they have newly risen, after the cool-down."""
        first = max(settings.fewest_rows - learned_before - 1, 0)
        if first >= len(losses):
            return False
        if (detector := self._detector) is None:
            from river import drift  # it loads scipy.stats, 55 MB that many small models never need

            detector = self._detector = drift.ADWIN(delta=1e-4)
        had_drifted, usual, cooled = self._drifted, self._loss, self.last_run + settings.drift_cooldown_rows
        for learned, loss in enumerate(losses[first:], learned_before + first + 1):
            detector.update(loss)
            usual += (loss - usual) / 2000
            if detector.drift_detected and detector.estimation > usual + 0.02 and learned >= cooled:
                self._drifted = True
        self._loss = usual
        return self._drifted and not had_drifted

    def need(self, learned: int, now: float, settings: TuningSettings) -> float:
        """0 until a window is due. Then more for a model that has drifted, is overdue, or errs often."""
        self._since = now if self._since is None else self._since
        fresh = learned - self.last_run
        pause = min(settings.every_rows, max(self.last_run // 10, settings.fewest_rows))
        overdue = fresh >= settings.fewest_rows and now - self._since >= settings.every_seconds
        if not (self._drifted or overdue or fresh >= pause):
            return 0.0
        return 4.0 * self._drifted + min(1 + fresh / settings.window_rows, 4.0) * (0.1 + self._loss)

    def window_rows(self, learned: int, rows_to_tell: int, settings: TuningSettings) -> int:
        """A young model gets a short window, so that bad parameters are put right early."""
        return min(settings.window_rows, max(1000, settings.fewest_rows, learned, rows_to_tell))

    def finished(self, learned: int) -> None:
        self.last_run, self._since, self._drifted = learned, None, False
