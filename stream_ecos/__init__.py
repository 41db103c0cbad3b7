"""On-line learning with self-optimising evolving networks.

The public names load on first use, so the command line starts without importing numba or river.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_ecos.errors import StreamEcosError
    from stream_ecos.rbf.classifier import GARBFClassifier
    from stream_ecos.rbf.stream import GARBFStreamClassifier
    from stream_ecos.secos.classifier import SECoSClassifier
    from stream_ecos.secos.optimise import optimise
    from stream_ecos.secos.regressor import SECoSRegressor
    from stream_ecos.storage.models import load, save
    from stream_ecos.tuning.wrappers import SelfOptimisingClassifier, SelfOptimisingRegressor

__all__ = [
    "GARBFClassifier",
    "GARBFStreamClassifier",
    "SECoSClassifier",
    "SECoSRegressor",
    "SelfOptimisingClassifier",
    "SelfOptimisingRegressor",
    "StreamEcosError",
    "load",
    "optimise",
    "save",
]

_MODULES = {
    "GARBFClassifier": "rbf.classifier",
    "GARBFStreamClassifier": "rbf.stream",
    "SECoSClassifier": "secos.classifier",
    "SECoSRegressor": "secos.regressor",
    "SelfOptimisingClassifier": "tuning.wrappers",
    "SelfOptimisingRegressor": "tuning.wrappers",
    "StreamEcosError": "errors",
    "load": "storage.models",
    "optimise": "secos.optimise",
    "save": "storage.models",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
