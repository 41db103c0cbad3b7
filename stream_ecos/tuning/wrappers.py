"""river estimators that run the daemon's windows, genetic algorithm and gate in line."""

from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import pydantic
from river import base

from stream_ecos.errors import InputError
from stream_ecos.learners.labels import as_list
from stream_ecos.rows.features import count_rows
from stream_ecos.secos.classifier import SECoSClassifier
from stream_ecos.secos.estimator import SECoS
from stream_ecos.secos.regressor import SECoSRegressor
from stream_ecos.tuning.settings import TuningSettings
from stream_ecos.tuning.tuner import Ticket, Tuner

TICK = 50
"""The tuner acts at multiples of so many learned rows, so that batching changes nothing."""
TICKETS_KEPT = 20_000


def _fingerprint(x: Any) -> int:
    return hash(frozenset([item for item in x.items() if item[1] == item[1]]))


class _SelfOptimising:
    _default: ClassVar[type[SECoS]]

    def __init__(self, model: Any = None, seed: int = 0, **settings: Any) -> None:
        model = self._default() if model is None else model
        if not hasattr(model, "adopting") or isinstance(model, base.Regressor) != isinstance(
            self, base.Regressor
        ):
            raise InputError(
                f"{type(self).__name__} cannot tune a {type(model).__name__}: pass a {self._default.__name__}"
            )
        try:
            checked = TuningSettings(seed=seed, **settings)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            raise InputError(
                f"{'.'.join(map(str, problem['loc'])) or 'settings'}: {problem['msg']}"
            ) from None
        self.seed, self.settings = seed, settings
        self._first_parameters = model._get_params()
        self._tuner = Tuner(model.copy() if isinstance(model, SECoS) else model.without_own_refits(), checked)
        self._tickets: dict[int, Ticket] = {}

    @property
    def model(self) -> Any:
        """The live model, which began as a copy of the one given. A promotion replaces it."""
        return self._tuner.model

    @property
    def n_nodes(self) -> int:
        return int(self.model.n_nodes)

    @property
    def version(self) -> int:
        """How many times the live model has been replaced."""
        return self._tuner.version

    @property
    def decisions(self) -> list[dict[str, Any]]:
        """The latest verdicts, with their parameters and scores."""
        return self._tuner.decisions

    def _get_params(self) -> dict[str, Any]:
        """river clones from these, and a clone starts from the first parameters, not the tuned ones."""
        return {"model": (type(self.model), self._first_parameters), "seed": self.seed, **self.settings}

    def _remember(self, x: Any, prediction: Any) -> None:
        """Keep what was answered, so that a label that comes later judges the answer that was really given."""
        if len(self._tickets) >= TICKETS_KEPT:
            self._tickets = dict(list(self._tickets.items())[TICKETS_KEPT // 2 :])
        self._tickets[_fingerprint(x)] = self._tuner.ticket(x, prediction)

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        prediction = self._tuner.model.predict_one(x)
        self._remember(x, prediction)
        return prediction

    def learn_one(self, x: Any, y: Any, group: Any = None) -> None:
        """Learn a row. `group` names what it belongs to, for `split="grouped"`."""
        ticket = self._tickets.pop(_fingerprint(x), None) if type(x) is dict else None
        if ticket is None or not (type(y) in (str, int, bool) or (type(y) is float and abs(y) < np.inf)):
            self.model.predict_one(x)
            self._tuner.serve([x], [y], [group])
        else:
            self._tuner.learn_late([x], [y], [ticket], [group])
        self._tick()

    def _tick(self) -> None:
        tuner = self._tuner
        if tuner.model.n_learned % TICK:
            return
        if job := tuner.take_job(0.0):
            tuner.finish_job(job.run())
            while tuner.advance():
                pass
        if tuner.need(0.0):
            tuner.open_window(0.0)

    def test_then_train(self, X: Any, y: Any, groups: Any = None) -> np.ndarray:
        """The loop of `predict_one` and `learn_one` over a frame, a 2-D array or a list of dicts."""
        labels = as_list(y, "labels")
        groups = None if groups is None else as_list(groups, "groups")
        if {len(labels), len(groups or labels)} != {count_rows(X)}:
            raise InputError(f"got {count_rows(X)} rows and {len(labels)} labels")
        self.model.copy().encode(X, labels)  # so that a bad row is refused before any is learned
        if hasattr(X, "columns"):
            rows = nw.from_native(X).rows(named=True)
        else:
            rows = (
                X
                if isinstance(X, list) and (not X or hasattr(X[0], "items"))
                else np.asarray(X, object if isinstance(X, list) else None)
            )
            self.model.check_fits(rows)
        predictions: list[Any] = []
        while (start := len(predictions)) < len(labels):
            part = slice(start, start + TICK - self.model.n_learned % TICK)
            predictions += self._tuner.serve(rows[part], labels[part], groups and groups[part]).predictions
            self._tick()
        return np.fromiter(predictions, float if isinstance(self, base.Regressor) else object)

    def learn_many(self, X: Any, y: Any, groups: Any = None) -> None:
        self.test_then_train(X, y, groups)

    def predict_many(self, X: Any) -> Any:
        return self.model.predict_many(X)

    def debug_one(self, x: Any) -> str:
        return str(self.model.debug_one(x))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tickets": {}}

    def to_state(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "settings": self.settings,
            "first": self._first_parameters,
            "tuner": self._tuner.to_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        wrapper = cls(None, state["seed"], **state["settings"])
        wrapper._first_parameters = dict(state["first"])
        wrapper._tuner = Tuner.from_state(state["tuner"], wrapper._tuner.settings)
        return wrapper


class SelfOptimisingClassifier(_SelfOptimising, base.Classifier):
    """A SECoS classifier that re-optimises its own parameters and size as it learns.

    Now and then a call to `learn_one` takes a second or so, to run the genetic algorithm on the latest window.
    The winner replaces the live model only if it holds up on rows that neither has seen. If rows are predicted
    some time before they are learned, challengers are bred and judged with that delay.

    Parameters
    ----------
    model
        The model to start from, which is copied. By default `SECoSClassifier()`. Its `max_nodes` stays the limit.
    seed
        The same seed and rows give the same results.
    settings
        Fields of `TuningSettings`, such as `window_rows` or `size_weight`. Those in seconds have no effect here.
    """

    _default = SECoSClassifier

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        probabilities: dict[Any, float] = self.model.predict_proba_one(x)
        self._remember(x, max(probabilities, key=probabilities.__getitem__, default=None))
        return probabilities

    def predict_proba_many(self, X: Any) -> Any:
        return self.model.predict_proba_many(X)


class SelfOptimisingRegressor(_SelfOptimising, base.Regressor):
    """The twin of `SelfOptimisingClassifier` for `SECoSRegressor`. Margins are shares of the absolute error."""

    _default = SECoSRegressor
