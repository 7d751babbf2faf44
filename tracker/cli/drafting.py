"""`tracker init`."""

from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.output import say


def init(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Your tables, in any order.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the study to this new file."),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(metavar="selection|od", help="The kind of study, if the tables allow both."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Replace a guess: data.choice=home_zone."),
    ] = None,
) -> None:
    """Draft a commented study from your own tables.

    Give households and zones, choices in long form, or trips with persons and zones.
    """
    from tracker.drafting import init as draft

    text = draft(*files, output=output, kind=kind, overrides=overrides or ())
    if output is None:
        print(text, end="")
        return
    for line in text.splitlines():
        if "# guessed" in line:
            say(line)
    say(f"Wrote {output}. Read it, then run: tracker check {output}")


COMMANDS = {"init": init}
