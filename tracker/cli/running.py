"""Commands that estimate: `demo`, `run`, `fit` and `reproduce`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import tracker
from tracker.cli.options import Format, FormatOption, IdArgument, StoreOption
from tracker.cli.output import print_object, print_sections, print_table, remark, say

StudyArgument = Annotated[Path, typer.Argument(metavar="STUDY", help="A TOML study file.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: search.starts=20."),
]
NoteOption = Annotated[str | None, typer.Option(metavar="TEXT", help="Keep this with the search.")]
FreshOption = Annotated[
    bool, typer.Option("--fresh", help="Neither resume a search nor reuse stored fits.")
]
JobsOption = Annotated[int | None, typer.Option(metavar="N", help="Workers. Default: every core.")]


def run(
    study: StudyArgument,
    overrides: SetOption = None,
    start_from: Annotated[
        str | None,
        typer.Option("--from", metavar="ID", help="Start from a logged run, or a search's best."),
    ] = None,
    jobs: JobsOption = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster.")
    ] = None,
    fresh: FreshOption = False,
    note: NoteOption = None,
    store: StoreOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Run a search of either kind, or resume an unfinished one."""
    start = [] if start_from is None else [f"search.start_from={json.dumps(start_from)}"]
    search = tracker.run(
        study,
        store=store,
        overrides=[*(overrides or []), *start],
        jobs=jobs,
        scheduler=scheduler,
        fresh=fresh,
        note=note,
        progress=True,
    )
    print_object({"search_id": search.search_id}, format)


def fit(
    study: StudyArgument,
    variables: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The selection. Default: every variable.")
    ] = None,
    overrides: SetOption = None,
    fresh: FreshOption = False,
    note: NoteOption = None,
    store: StoreOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Estimate and log one selection."""
    result = tracker.fit(
        study, variables, store=store, overrides=overrides or (), fresh=fresh, note=note
    )
    print_object(vars(result), format)


COMMANDS = {"run": run, "fit": fit}
