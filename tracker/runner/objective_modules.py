"""Keeps a long-lived process, such as a Dask worker, from using an earlier study's objective."""

import copyreg
import importlib
import io
import pickle
import sys
from pathlib import Path
from typing import Any

from tracker.errors import StudyError
from tracker.selection.objectives import FittedModel, Objective, UserFunction

_study_folders: set[Path] = set()


def forget_other_studies(folder: Path) -> None:
    """Two studies may each have a module of one name beside them."""
    for other in _study_folders - {folder}:
        _forget_modules(other)
    _study_folders.clear()
    _study_folders.add(folder)


def pickle_for_cluster(shared: object) -> bytes:
    """Unpickling imports any objective anew, and checks that it is the driver's."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, UserFunction: _reduce}
    pickler.dump(shared)
    return buffer.getvalue()


def _reduce(objective: UserFunction) -> tuple[Any, ...]:
    # A driver's path may be of another operating system than the worker's.
    return _import_anew, (objective.name, str(objective.folder), objective.source())


def _import_anew(name: str, folder: str, source: bytes) -> Objective:
    objective = UserFunction(name, Path(folder))
    forget_other_studies(objective.folder)
    _forget_modules(objective.folder)
    importlib.invalidate_caches()
    mend = f"Share the folder {folder} with each worker, or install the module and restart them."
    try:
        function = objective.load()
    except StudyError as error:
        raise StudyError(
            f"search.objective: a Dask worker cannot load '{name}' ({error.__context__!r}). {mend}"
        ) from None
    if objective.source().splitlines() != source.splitlines():
        raise StudyError(f"search.objective: a Dask worker has other code for '{name}'. {mend}")
    return lambda fit, likelihood: float(function(FittedModel(fit, likelihood)))


def _forget_modules(folder: Path) -> None:
    if str(folder) in sys.path:
        sys.path.remove(str(folder))
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        is_beside = file == folder / f"{name}.py" or file.is_relative_to(folder / package)
        if is_beside and package != "tracker":
            del sys.modules[name]
