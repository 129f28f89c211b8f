"""Writing to stdout, within `--max-bytes`."""

import json
import os
import sys

from csa.system.text import clip, one_line

# What a caller needs in order to act. `--max-bytes` never drops these.
_ESSENTIAL = ("task", "status", "reason", "transitions", "active", "total")
# These are useless in part, so they are kept whole unless they are longer than this.
_KEPT_WHOLE = ("attempt_dir", "run_dir", "workdir", "session_id", "respond", "file", "id", *_ESSENTIAL)
_MAX_KEPT_WHOLE = 400
# The lengths that texts are cut to, tried from generous to bare, each about 0.7 of the last.
_TEXT_LENGTHS = [int(2 ** (step / 2)) for step in range(44, 9, -1)]
_CHARACTERS_PER_LIST_ENTRY = 16
_COMPACT = (",", ":")

# What csa did before the verb began. The verb's output carries it, or else `main` puts it on stderr.
notices: list[str] = []


class OutputError(Exception):
    """Standard output cannot be written, so no error can be printed there either."""


def write(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            written = os.write(sys.stdout.fileno(), rest)
            rest = rest[written:]
        except BlockingIOError:
            # The caller made its pipe non-blocking, and has not read yet.
            import select

            select.select([], [sys.stdout], [])
        except BrokenPipeError:
            raise
        except OSError as error:
            raise OutputError(error.strerror) from None


def print_json(data: object) -> None:
    # A refusal has its three fields and no more.
    if isinstance(data, dict) and "code" not in data:
        data = _with_notices(data)
    if sys.stdout.isatty():
        write(f"{json.dumps(data, indent=2)}\n".encode())
    else:
        write(f"{json.dumps(data, separators=_COMPACT)}\n".encode())


def show_json(data: dict[str, object], max_bytes: int | None, full_output: str) -> None:
    """Prints JSON within `max_bytes`. `full_output` is the file or folder that holds whatever has to be cut."""
    if max_bytes is None:
        print_json(data)
        return
    fitted = fit(_with_notices(data), max_bytes, full_output)
    write(f"{json.dumps(fitted, separators=_COMPACT)}\n".encode())


def show_text(text: str, max_bytes: int | None = None, full_output: str = "") -> None:
    """Prints text within `max_bytes`, after any notices."""
    text = "".join(f"Warning: {one_line(notice)}\n" for notice in notices) + text
    notices.clear()
    if not text:
        return
    data = f"{text}\n".encode(errors="backslashreplace")
    if max_bytes is not None and len(data) > max_bytes:
        notice = truncation_notice(full_output)
        room = max(0, max_bytes - len(notice) - 1)
        # Decoding drops a character that was cut in two.
        data = data[:room].decode(errors="ignore").encode() + b"\n" + notice
    write(data)


def truncation_notice(full_output: str) -> bytes:
    return f"[truncated; the rest is in {one_line(full_output)}]\n".encode()


def json_size(data: object) -> int:
    """The bytes that it takes in a pipe."""
    return len(json.dumps(data, separators=_COMPACT)) + 1


def fit(data: dict[str, object], max_bytes: int, full_output: str) -> dict[str, object]:
    """The data within `max_bytes`: first its texts and lists are cut, and then its largest fields are dropped."""
    whole = {**data, "truncated": False}
    if json_size(whole) <= max_bytes:
        return whole
    marks = {"truncated": True, "full_output": full_output}
    lengths = [length for length in _TEXT_LENGTHS if length <= max_bytes] or _TEXT_LENGTHS[-1:]
    for length in lengths:
        shorter = _shorten_object(data, length)
        if json_size({**shorter, **marks}) <= max_bytes:
            break
    largest_first = sorted(shorter, key=lambda key: -json_size(shorter[key]))
    for key in largest_first:
        if key not in _ESSENTIAL and json_size({**shorter, **marks}) > max_bytes:
            del shorter[key]
    return {**shorter, **marks}


def _with_notices(data: dict[str, object]) -> dict[str, object]:
    if not notices:
        return data
    warnings = list(notices)
    notices.clear()
    earlier = data.get("warnings")
    if isinstance(earlier, list):
        warnings += earlier
    return {**data, "warnings": warnings}


def _shorten_object(data: dict[str, object], length: int) -> dict[str, object]:
    short = {}
    for key, value in data.items():
        if key == "transitions" or (key in _KEPT_WHOLE and json_size(value) < _MAX_KEPT_WHOLE):
            short[key] = value
        else:
            short[key] = _shorten(value, length)
    if "respond" in data and (short.get("command"), short["respond"]) != (data.get("command"), data["respond"]):
        # Nobody should be handed the approval of a command whose end they cannot see.
        short.update(respond=None, why="Too long to show. Read it whole with `csa permissions`.")
    return short


def _shorten(value: object, length: int) -> object:
    if isinstance(value, str):
        return clip(value, length)
    if isinstance(value, list):
        entries = max(1, length // _CHARACTERS_PER_LIST_ENTRY)
        return [_shorten(item, length) for item in value[:entries]]
    if isinstance(value, dict):
        return _shorten_object(value, length)
    return value
