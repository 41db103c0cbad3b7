"""On-line learning with self-optimising evolving networks.

The public names load on first use, so the command line starts without importing numba or river.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_ecos.errors import StreamEcosError as StreamEcosError
    from stream_ecos.rbf.classifier import GARBFClassifier as GARBFClassifier
    from stream_ecos.rbf.stream import GARBFStreamClassifier as GARBFStreamClassifier
    from stream_ecos.secos.classifier import SECoSClassifier as SECoSClassifier
    from stream_ecos.secos.detector import SECoSAnomalyDetector as SECoSAnomalyDetector
    from stream_ecos.secos.optimise import optimise as optimise
    from stream_ecos.secos.regressor import SECoSRegressor as SECoSRegressor
    from stream_ecos.storage.models import load as load
    from stream_ecos.storage.models import save as save
    from stream_ecos.tuning.importance import feature_importances as feature_importances
    from stream_ecos.tuning.wrappers import SelfOptimisingClassifier as SelfOptimisingClassifier
    from stream_ecos.tuning.wrappers import SelfOptimisingRegressor as SelfOptimisingRegressor

    __all__: list[str]

_BESIDE_THE_LEARNERS = {
    "GARBFClassifier": "rbf.classifier",
    "SelfOptimisingClassifier": "tuning.wrappers",
    "SelfOptimisingRegressor": "tuning.wrappers",
    "StreamEcosError": "errors",
    "feature_importances": "tuning.importance",
    "load": "storage.models",
    "optimise": "secos.optimise",
    "save": "storage.models",
}


@cache
def _modules() -> dict[str, str]:
    learners = import_module(f"{__name__}.learners.catalogue").LEARNERS.values()
    return {kind.class_name: kind.module for kind in learners} | _BESIDE_THE_LEARNERS


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_modules())
    if name not in _BESIDE_THE_LEARNERS and not (name[:1].isupper() and name in _modules()):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_modules()[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_modules()})
