"""Commands that browse, share or change a store."""

import sys
from typing import Annotated

import typer

from tracker.cli.options import Format, FormatOption, SearchArgument, StoreOption
from tracker.cli.output import print_object, say


def ui(
    store: StoreOption = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 5000, or any free one.")
    ] = None,
) -> None:
    """Browse the store in the MLflow UI, from this computer only."""
    from tracker.store.ui import serve_ui

    def announce(link: str) -> None:
        print(link)
        say("Open that link in a browser. Ctrl-C stops the server.")

    serve_ui(store, port, announce)


def push(
    search: SearchArgument,
    to: Annotated[str, typer.Option(metavar="URI", help="The MLflow server's address.")],
    forests: Annotated[
        bool, typer.Option("--forests", help="Send stored forests, which can reveal respondents.")
    ] = False,
    store: StoreOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Copy a search to an MLflow server. Repeating it sends only what is missing."""
    from rich.console import Console
    from rich.progress import Progress

    from tracker.store.database import Database
    from tracker.store.pushing import push_search

    bar = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    with Database.open(store, write=False) as db, bar:
        task = bar.add_task("Pushing", total=None)
        pushed = push_search(
            db,
            search,
            to,
            forests,
            lambda done, total: bar.update(task, completed=done, total=total),
        )
    print_object(pushed._asdict(), format)


def delete(
    search: SearchArgument,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    store: StoreOption = None,
) -> None:
    """Remove a search for good, with its runs and files."""
    from tracker.store.database import Database
    from tracker.store.managing import delete_search, search_to_delete

    with Database.open(store, write=True, create=False) as db:
        found = search_to_delete(db, search)
        described = f"search {found.search_id} of {found.study!r} and its {found.n_runs:,} runs"
        if not yes and sys.stdin.isatty():
            typer.confirm(f"Delete {described}?", abort=True, err=True)
        delete_search(db, found.search_id)
    say(f"Deleted {described}.")


def note(
    search: SearchArgument,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="An empty one removes the note.")],
    store: StoreOption = None,
) -> None:
    """Set a search's note."""
    from tracker.store.database import Database
    from tracker.store.managing import set_note

    with Database.open(store, write=True, create=False) as db:
        set_note(db, search, text)


COMMANDS = {"ui": ui, "push": push, "delete": delete, "note": note}
