"""Writing to stdout, within `--max-bytes`."""

import json
import os
import sys

from csa.system.text import clip, one_line

# What a caller needs in order to act. `--max-bytes` shortens these last.
_ESSENTIAL = ("task", "status", "reason", "transitions", "active", "total")
_NEVER_CLIPPED = ("attempt_dir", "run_dir", "workdir", "session_id", "respond", "file", "id", *_ESSENTIAL)
# Characters in a text and entries in a list, from generous to bare.
_LIMITS = [(int(2 ** (step / 2)), max(1, int(2 ** (step / 2)) // 16)) for step in range(44, 9, -1)]
# What csa did before the verb began. The verb's output carries it, or else `main` puts it on stderr.
notices: list[str] = []


class OutputError(Exception):
    """Standard output takes nothing, so no error can be printed there either."""


def _with_notices(data: dict[str, object]) -> dict[str, object]:
    if not notices:
        return data
    earlier = data.get("warnings")
    warnings = [*notices, *(earlier if isinstance(earlier, list) else [])]
    notices.clear()
    return {**data, "warnings": warnings}


def print_json(data: object) -> None:
    if isinstance(data, dict) and "code" not in data:
        data = _with_notices(data)
    indent = 2 if sys.stdout.isatty() else None
    write(json.dumps(data, indent=indent, separators=None if indent else (",", ":")).encode() + b"\n")


def write(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(sys.stdout.fileno(), rest) :]
        except BlockingIOError:
            # The caller made its pipe non-blocking, and has not read yet.
            import select

            select.select([], [sys.stdout], [])
        except BrokenPipeError:
            raise
        except OSError as error:
            raise OutputError(error.strerror) from None


def json_size(data: object) -> int:
    return len(json.dumps(data, separators=(",", ":"))) + 1


def show_json(data: dict[str, object], max_bytes: int | None, full_output: str) -> None:
    """`full_output` is the file or folder that holds whatever has to be cut."""
    if max_bytes is None:
        print_json(data)
    else:
        write(json.dumps(fit(_with_notices(data), max_bytes, full_output), separators=(",", ":")).encode() + b"\n")


def show_text(text: str, max_bytes: int | None, full_output: str) -> None:
    text = "".join(f"Warning: {one_line(notice)}\n" for notice in notices) + text
    notices.clear()
    data = f"{text}\n".encode(errors="backslashreplace") if text else b""
    if max_bytes is not None and len(data) > max_bytes:
        notice = truncation_notice(full_output)
        data = data[: max(0, max_bytes - len(notice) - 1)].decode(errors="ignore").encode() + b"\n" + notice
    write(data)


def truncation_notice(full_output: str) -> bytes:
    return f"[truncated; the rest is in {one_line(full_output)}]\n".encode()


def fit(data: dict[str, object], max_bytes: int, full_output: str) -> dict[str, object]:
    whole = {**data, "truncated": False}
    if json_size(whole) <= max_bytes:
        return whole
    marks = {"truncated": True, "full_output": full_output}
    shorter = data
    for characters, entries in _LIMITS:
        if characters <= max_bytes or characters == _LIMITS[-1][0]:
            shorter = _shorten_object(data, characters, entries)
            if json_size({**shorter, **marks}) <= max_bytes:
                break
    shorter = dict(shorter)
    for key in sorted(shorter, key=lambda key: -json_size(shorter[key])):
        if key not in _ESSENTIAL and json_size({**shorter, **marks}) > max_bytes:
            del shorter[key]
    return {**shorter, **marks}


def _shorten_object(data: dict[str, object], characters: int, entries: int) -> dict[str, object]:
    def kept(key: str, value: object) -> bool:
        return key in _NEVER_CLIPPED and (key == "transitions" or json_size(value) < 400)

    short = {key: value if kept(key, value) else _shorten(value, characters, entries) for key, value in data.items()}
    if "respond" in data and (short["command"], short["respond"]) != (data["command"], data["respond"]):
        # Nobody should be handed the approval of a command whose end they cannot see.
        short.update(respond=None, why="Too long to show. Read it whole with `csa permissions`.")
    return short


def _shorten(value: object, characters: int, entries: int) -> object:
    if isinstance(value, str):
        return clip(value, characters)
    if isinstance(value, list):
        return [_shorten(item, characters, entries) for item in value[:entries]]
    return _shorten_object(value, characters, entries) if isinstance(value, dict) else value
