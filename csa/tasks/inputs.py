"""Prompts, schemas and configs, as Windows and Linux tools save them. This is the one place that reads them."""

import json
import sys

from csa.errors import Refusal
from csa.system.text import is_nested_past
from csa.tasks.paths import linux_path

MAX_PROMPT_BYTES = 4 << 20
MAX_JSON_BYTES = 1 << 20
# A schema travels as one command-line argument, which Linux limits to 128 KiB.
MAX_SCHEMA_BYTES = 100_000
MAX_NESTING = 64

_SAVE_AS_UTF8 = "Save it as UTF-8 (in PowerShell: `Set-Content -Encoding utf8`)."


def read_text(source: str, what: str, limit: int) -> str:
    """The text of a file, or of stdin if `source` is `-`. `what` names it in refusals."""
    try:
        if source == "-":
            data = sys.stdin.buffer.read(limit + 1) if sys.stdin else b""
        else:
            with open(linux_path(source), "rb") as file:
                data = file.read(limit + 1)
    except OSError as error:
        inline = " To give the text itself, use -m." if what == "prompt" else ""
        message = f"The {what} file {source} cannot be read: {error.strerror}."
        raise Refusal(f"bad_{what}", message, f"Pass the absolute path of a file.{inline}") from None
    if len(data) > limit:
        raise _too_large(what, limit)
    return decode(data, f"The {what} {'on stdin' if source == '-' else source}", what)


def decode(data: bytes, name: str, what: str) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        message = f"{name} is not UTF-8 (byte {error.start}). It may be in a Windows code page, or UTF-16 with no mark."
        raise Refusal(f"bad_{what}", message, _SAVE_AS_UTF8) from None
    if "\0" in text:
        raise Refusal(f"bad_{what}", f"{name} holds NUL bytes, so it is not text.", _SAVE_AS_UTF8)
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def checked_prompt(text: str) -> str:
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise Refusal("bad_prompt", "The prompt is not valid UTF-8.", _SAVE_AS_UTF8) from None
    if size > MAX_PROMPT_BYTES:
        raise _too_large("prompt", MAX_PROMPT_BYTES)
    if not text.strip():
        raise Refusal("bad_prompt", "The prompt is empty.", "Say what to do, with -m TEXT or --prompt FILE.")
    return text


def read_object(source: str, what: str) -> dict[str, object]:
    return parse_object(read_text(source, what, MAX_JSON_BYTES), f"The {what} {source}", what)


def parse_object(text: str, name: str, what: str) -> dict[str, object]:
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_not_a_number)
    except RecursionError:
        raise _too_deep(name, what) from None
    except ValueError as error:
        hint = "Correct it. JSON has no comments, trailing commas or single quotes."
        raise Refusal(f"bad_{what}", f"{name} is not valid JSON: {error}.", hint) from None
    if not isinstance(data, dict):
        raise Refusal(f"bad_{what}", f"{name} is not a JSON object.", "Its outermost value must be {...}.")
    _check_nesting(data, name, what)
    return data


def checked_schema(schema: dict[str, object]) -> dict[str, object]:
    _check_nesting(schema, "The schema", "schema")
    if len(json.dumps(schema, separators=(",", ":"))) > MAX_SCHEMA_BYTES:
        raise _too_large("schema", MAX_SCHEMA_BYTES)
    if schema.get("type", "object") not in ("object", ["object"]):
        hint = 'Wrap it: {"type": "object", "properties": {"items": ...}}.'
        raise Refusal("bad_schema", "Structured output is always an object, and this schema's type is not.", hint)
    return schema


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Refuses a repeated key, or a second `rules` would drop the first one's rules in silence."""
    data: dict[str, object] = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"the key {key!r} appears twice")
        data[key] = value
    return data


def _not_a_number(name: str) -> object:
    raise ValueError(f"{name} is not a JSON value")


def _check_nesting(data: object, name: str, what: str) -> None:
    if is_nested_past(data, MAX_NESTING):
        raise _too_deep(name, what)


def _too_deep(name: str, what: str) -> Refusal:
    return Refusal(f"bad_{what}", f"{name} is nested past the limit of {MAX_NESTING} levels.", "Flatten it.")


def _too_large(what: str, limit: int) -> Refusal:
    hint = "Put the bulk in a file that the worker can read." if what == "prompt" else "Shorten it."
    return Refusal(f"bad_{what}", f"The {what} is larger than the limit of {limit:,} bytes.", hint)
