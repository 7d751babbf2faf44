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
"""Those that were not on the Python path until an objective was loaded from them."""


def forget_other_studies(folder: Path) -> None:
    """Two studies may each have a module of one name beside them."""
    for other in _study_folders - {folder}:
        _forget_modules(other, replaced_by=folder)
        if str(other) in sys.path:
            sys.path.remove(str(other))
    if str(folder) not in sys.path:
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
    _forget_modules(objective.folder, replaced_by=objective.folder)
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


def _forget_modules(folder: Path, replaced_by: Path) -> None:
    """Those imported from the one folder of which the other has its own."""
    names = {path.stem for path in replaced_by.glob("*")} - {"tracker"}
    for name, module in list(sys.modules.items()):
        if (package := name.partition(".")[0]) in names:
            file = Path(getattr(module, "__file__", None) or "")
            if file == folder / f"{package}.py" or file.is_relative_to(folder / package):
                del sys.modules[name]
