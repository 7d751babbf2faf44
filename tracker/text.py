"""Bytes to text, for study files and tables alike."""

_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text of a file, without a byte order mark. Raises `UnicodeError` if it has none."""
    if encoding is not None:
        return data.decode(encoding).removeprefix("\ufeff")
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=_USUAL_ENCODINGS).best()
    if match is None:
        raise UnicodeError("it is not UTF-8, UTF-16 or Windows-1252")
    return str(match)
