"""Settings given beside a study, as `--set search.starts=20`."""

import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

from tracker.errors import StudyError


def apply_overrides(settings: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """A copy of `settings` with each `key.subkey=value` set. An empty value removes the key."""
    result = dict(settings)
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        path = key.split(".")
        if not equals or not all(path):
            raise StudyError(f"--set {override}: write KEY=VALUE, as in --set search.starts=20.")
        section = result
        for depth, name in enumerate(path[:-1]):
            section[name] = _as_section(section.get(name), path[: depth + 1], override)
            section = section[name]
        if text:
            section[path[-1]] = _parse_value(text)
        elif section.pop(path[-1], None) is None:
            raise StudyError(f"--set {override}: the study has no {key} to remove. Give a value.")
    return result


def _as_section(value: Any, path: list[str], override: str) -> dict[str, Any]:
    """A copy of a section to write in. A bare expression or path gains its long form."""
    if value is None or isinstance(value, Mapping):
        return dict(value or {})
    if len(path) == 2 and path[0] == "variables":
        return {"expr": value}
    if len(path) == 2 and path[0] in ("data", "calibration") and not isinstance(value, list):
        return {"path": value}
    raise StudyError(f"--set {override}: {'.'.join(path)} has no keys. Set it as a whole.")


def _parse_value(text: str) -> Any:
    """A TOML value, or text: shells strip the quotes from `"bic"` and from `["a", "b"]`."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):
            return [_parse_value(item.strip()) for item in _items(text[1:-1]) if item.strip()]
        return text


def _items(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "[(") - (character in "])")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return items
