"""Bytes to text, for study files and tables alike."""

import logging
import re

# In order of preference: bytes that are valid UTF-8 are never anything else.
_USUAL_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of a file, without a byte order mark. Raises `UnicodeError` if it has none."""
    if encoding is not None:
        return data.decode(encoding).removeprefix("\ufeff")
    from charset_normalizer import from_bytes

    # Codes and symbols in a table look like garbled prose to the library, so no limit is set.
    found = from_bytes(data, cp_isolation=_USUAL_ENCODINGS, threshold=float("inf"))
    if not found:
        raise UnicodeError("it is not UTF-8, UTF-16 or Windows-1252")
    match = min(found, key=lambda match: _USUAL_ENCODINGS.index(match.encoding))
    text = str(match)
    if match.encoding == "cp1252" and (accent := re.search(r"[^\x00-\x7f]\w{0,12}", text)):
        start = text[max(accent.start() - 12, 0) : accent.start()]
        logging.getLogger("tracker").warning(
            "%s is read as Windows-1252, which gives '%s'. If that is wrong, or to stop this "
            "warning, save it as UTF-8 or give the table's encoding.",
            name,
            re.split(r"\W", start)[-1] + accent[0],
        )
    return text
