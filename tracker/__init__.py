"""Variable selection for location choice and O-D matrices from surveys, logged as MLflow runs.

    search = tracker.run("study.toml")
    tracker.Store().presence(search)

Each name is imported on first use, so that a query never waits for the numerical libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tracker.errors import DataError, StoreError, StudyError, TrackerError

if TYPE_CHECKING:
    from tracker.data.region import generate_region
    from tracker.data.travel import generate_travel_survey
    from tracker.drafting import init
    from tracker.od.classifier import ZoneForest
    from tracker.records.search import Search
    from tracker.runner.api import fit, run
    from tracker.runner.check import check
    from tracker.runner.demo import demo
    from tracker.runner.prediction import predict
    from tracker.runner.reproduce import reproduce
    from tracker.store.api import Store

_HOMES = {
    "Search": "records.search",
    "Store": "store.api",
    "ZoneForest": "od.classifier",
    "check": "runner.check",
    "demo": "runner.demo",
    "fit": "runner.api",
    "generate_region": "data.region",
    "generate_travel_survey": "data.travel",
    "init": "drafting",
    "predict": "runner.prediction",
    "reproduce": "runner.reproduce",
    "run": "runner.api",
}
__all__ = [
    "DataError",
    "Search",
    "Store",
    "StoreError",
    "StudyError",
    "TrackerError",
    "ZoneForest",
    "check",
    "demo",
    "fit",
    "generate_region",
    "generate_travel_survey",
    "init",
    "predict",
    "reproduce",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tracker' has no attribute {name!r}")
    return getattr(import_module(f"tracker.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
