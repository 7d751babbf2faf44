"""CSV that is safe to open in a spreadsheet."""

import re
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


def write_csv(frame: pd.DataFrame, target: Path | TextIO) -> None:
    """Write UTF-8 without the index. Numbers keep every digit and text stays text."""
    safe = frame.rename(columns=as_text)
    for position, (_, column) in enumerate(frame.items()):
        # Most columns of text have few distinct values, and none to change.
        texts = column.dropna().astype(str).unique() if column.dtype.kind == "O" else ()
        if any(map(FORMULA.match, texts)):
            safe.isetitem(position, column.astype(object).map(as_text).array)
    safe.to_csv(target, index=False, encoding="utf-8", lineterminator="\n")
