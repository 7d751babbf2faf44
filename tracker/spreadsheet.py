"""CSV that is safe to open in a spreadsheet."""

import logging
import re
from collections.abc import Collection
from pathlib import Path
from typing import TextIO

import pandas as pd

FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_text(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and FORMULA.match(cell) and not NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def write_csv(frame: pd.DataFrame, target: Path | TextIO, ids: Collection[str] = ()) -> None:
    """Write UTF-8 without the index. Numbers keep every digit and text stays text.

    The columns in `ids` stay as they are, since another program joins on them.
    """
    safe = frame.rename(columns=as_text)
    formulas = []
    for position, (name, column) in enumerate(frame.items()):
        # Most columns of text have few distinct values, and none to change.
        texts = column.dropna().astype(str).unique() if column.dtype.kind == "O" else ()
        if name in ids:
            formulas += [text for text in texts if as_text(text) != text]
        elif any(map(FORMULA.match, texts)):
            safe.isetitem(position, column.astype(object).map(as_text).array)
    if formulas:
        logging.getLogger("tracker").warning(
            "Ids are written as they were read, and a spreadsheet would run %r as a formula. "
            "Import the file's ids as text rather than opening it.",
            formulas[0],
        )
    safe.to_csv(target, index=False, encoding="utf-8", lineterminator="\n")
