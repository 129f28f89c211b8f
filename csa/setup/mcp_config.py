"""csa's entry among the MCP servers in Codex's config.toml.

Codex edits that file too, and puts what it adds between csa's two marks: a tool that the user approved for good, or
another server. So an update changes single values, and never replaces the block.
"""

import os
import re
import stat
import sys
import textwrap
from itertools import takewhile
from pathlib import Path

from csa.errors import Refusal
from csa.setup.mcp_variables import variables_to_forward
from csa.setup.skill import codex_home, script_path
from csa.setup.toml_text import Statement, end_of_line, inline_table, statements, strings_in, written
from csa.system.files import Replacing, write_all
from csa.types.record import Record

TABLE = ["mcp_servers", "csa"]
BEGIN = "# >>> csa: written by `csa install --mcp`"
END = "# <<< csa"
# Codex's own limit is 300 s. A call lasts as long as its task, which may first wait in a queue or for a usage limit.
TOOL_TIMEOUT_SECONDS = 86_400
# Otherwise Codex hides the tools' descriptions, and calls them from a cell that yields after 30 s.
OMIT_TOOLS_FROM = ["deferred", "code_mode"]
# Codex waits one second for its servers, and then goes on without their tools. `required` would have it wait too, but
# then it would not start while csa is broken.
GRACE_KEY = "mcp_optional_startup_grace_ms"
STARTUP_SECONDS = 30
GRACE_LINE = f"{GRACE_KEY} = {STARTUP_SECONDS * 1000}  # written by `csa install --mcp`"
# Those of the entry's keys that the user may tune.
_TUNABLE = ("tool_timeout_sec", "startup_timeout_sec", "supports_parallel_tool_calls", "omit_tools_from")
MAX_CONFIG_BYTES = 1 << 20


class ConfiguredServer(Record):
    """What the config says of csa's server."""

    argv: list[str]
    cwd: str | None
    forwarded: list[str]
    variables: dict[str, str]
    is_enabled: bool
    has_timeout: bool
    is_waited_for: bool
    is_called_in_parallel: bool


def config_path() -> Path:
    return codex_home() / "config.toml"


def register(skill_folder: Path) -> bool:
    """Adds the entry, or brings it up to date. Returns whether the file changed."""
    before = _read_config()
    after = with_server(before, server_command(skill_folder), variables_to_forward())
    if after != before:
        _write_config(after)
    return after != before


def server_command(skill_folder: Path) -> list[str]:
    # The skill outlives the virtual environment that csa may have been installed from.
    python = f"{sys.base_prefix}/bin/python3"
    if not os.path.exists(python):
        python = os.path.realpath(sys.executable)
    return [python, str(script_path(skill_folder)), "mcp"]


def with_server(config: str, argv: list[str], variables: list[str]) -> str:
    """The config's text with csa's entry in it."""
    newline = "\n"
    if "\r\n" in config:
        newline = "\r\n"
    values = _values(argv, variables)
    config = _with_grace(config, newline)
    found = _statements(config)
    _check_room(found)
    if not any(statement.path == TABLE for statement in found):
        return _appended(config, f"{BEGIN}\n{_table(values)}\n{END}\n".replace("\n", newline), newline)
    entry = _entry(found)
    if BEGIN not in config and _argv(entry)[1:] != argv[1:]:
        raise _taken()
    # What the user has tuned stays. The names of variables are only added to.
    for key in _TUNABLE:
        if key in entry:
            del values[key]
    if "env_vars" in entry:
        values["env_vars"] = _with_names(entry["env_vars"], variables)
    for key, value in values.items():
        config = _with_value(config, key, value.replace("\r\n", "\n").replace("\n", newline), newline)
    return config


def windows_table(skill_folder: Path, distro: str) -> str:
    """The entry for a Codex that runs on Windows. Its variables would not reach the distro, so it names none."""
    return _table(_values(["wsl.exe", "-d", distro, "-e", *server_command(skill_folder)], []))


def configured_server() -> ConfiguredServer | None:
    found = _statements(_read_config())
    entry = _entry(found)
    if not entry:
        return None
    variables = inline_table(entry.get("env", ""))
    for key, value in entry.items():
        if key.startswith("env."):
            variables[key.removeprefix("env.")] = "".join(strings_in(value))
    return ConfiguredServer(
        argv=_argv(entry),
        cwd="".join(strings_in(entry.get("cwd", ""))) or None,
        forwarded=strings_in(entry.get("env_vars", "")),
        variables=variables,
        is_enabled=entry.get("enabled") != "false",
        has_timeout="tool_timeout_sec" in entry,
        is_waited_for=_has_grace(found) or entry.get("required") == "true",
        is_called_in_parallel="supports_parallel_tool_calls" in entry,
    )


def _values(argv: list[str], variables: list[str]) -> dict[str, str]:
    values = {
        "command": written(argv[0]),
        "args": written(argv[1:]),
        "tool_timeout_sec": written(TOOL_TIMEOUT_SECONDS),
        "startup_timeout_sec": written(STARTUP_SECONDS),
        "supports_parallel_tool_calls": written(True),
        "omit_tools_from": written(OMIT_TOOLS_FROM),
    }
    if variables:
        values["env_vars"] = _with_names("[\n]", variables)
    return values


def _table(values: dict[str, str]) -> str:
    lines = [f"[{'.'.join(TABLE)}]"]
    for key, value in values.items():
        lines.append(f"{key} = {value}")
    return "\n".join(lines)


def _with_names(array: str, names: list[str]) -> str:
    """The array, with the names that it lacks put first."""
    present = strings_in(array)
    missing = " ".join(f"{written(name)}," for name in names if name not in present)
    if not missing or not array.startswith("["):
        return array
    lines = textwrap.fill(missing, 116, initial_indent="    ", subsequent_indent="    ", break_long_words=False)
    return f"[\n{lines}{array[1:]}"


def _has_grace(found: list[Statement]) -> bool:
    return any(statement.path == [GRACE_KEY] for statement in found)


def _with_grace(config: str, newline: str) -> str:
    """The key is Codex's own and not the server's, so it has to stand before the first table."""
    found = _statements(config)
    if _has_grace(found):
        return config
    top_level = list(takewhile(lambda statement: statement.value is not None, found))
    if top_level:
        return _with_line(config, top_level[-1], GRACE_LINE, newline)
    # A byte order mark, and an editor's `#:schema` line, count only at the very start.
    preamble = re.match(r"\ufeff?(#:.*\n)?", config)
    assert preamble is not None
    return preamble[0] + GRACE_LINE + newline + config[preamble.end() :]


def _with_line(config: str, after: Statement, line: str, newline: str) -> str:
    """Puts a line below a statement, which keeps its comment."""
    end = end_of_line(config, after.end)
    return config[:end] + newline + line + config[end:]


def _appended(config: str, block: str, newline: str) -> str:
    if not config.endswith("\n"):
        config += newline
    return config + newline + block


def _with_value(config: str, key: str, value: str, newline: str) -> str:
    found = _statements(config)
    for statement in found:
        if statement.path == [*TABLE, key] and statement.value is not None:
            if strings_in(value) and strings_in(value) == strings_in(statement.value):
                return config
            start = statement.end - len(statement.value)
            return config[:start] + value + config[statement.end :]
    header = next(statement for statement in found if statement.path == TABLE)
    return _with_line(config, header, f"{key} = {value}", newline)


def _entry(found: list[Statement]) -> dict[str, str]:
    """The values in csa's table as they are written, by their dotted keys."""
    entry = {}
    for statement in found:
        if statement.path[:2] == TABLE and statement.value is not None:
            entry[".".join(statement.path[2:])] = statement.value
    return entry


def _argv(entry: dict[str, str]) -> list[str]:
    return [*strings_in(entry.get("command", "")), *strings_in(entry.get("args", ""))]


def _check_room(found: list[Statement]) -> None:
    """Refuses a config in which TOML would not allow the header of csa's table."""
    table: list[str] = []
    for statement in found:
        if statement.value is None:
            table = statement.path
        elif statement.path == TABLE[:1]:
            message = f"{config_path()} has mcp_servers as an inline table, to which nothing can be added."
            raise Refusal("bad_config", message, "Give each server a header of its own, as in [mcp_servers.NAME].")
        elif statement.path[:2] == TABLE and len(table) < len(TABLE):
            raise _taken()


def _taken() -> Refusal:
    message = f"{config_path()} already has an MCP server named csa, which `csa install` did not write."
    return Refusal("bad_config", message, "Remove it, as with `codex mcp remove csa`, and run this again.")


def _statements(config: str) -> list[Statement]:
    try:
        return statements(config)
    except ValueError as error:
        raise Refusal("bad_config", f"{config_path()} cannot be read: {error}.", "Correct it.") from None


def _read_config() -> str:
    path = config_path()
    if not path.exists():
        return ""
    if not path.is_file() or path.stat().st_size > MAX_CONFIG_BYTES:
        message = f"{path} is not a regular file of at most {MAX_CONFIG_BYTES:,} bytes."
        raise Refusal("bad_config", message, "Move it away, or shorten it.")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        message = f"{path} is not UTF-8, so Codex cannot read it either."
        raise Refusal("bad_config", message, "Save it as UTF-8.") from None


def _write_config(config: str) -> None:
    """Keeps the file's mode and owner, and a link that leads to it."""
    path = config_path().resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with Replacing(str(path)) as descriptor:
            write_all(descriptor, config.encode())
            if path.exists():
                # Renaming would replace even a file that may not be written.
                os.close(os.open(path, os.O_WRONLY))
                os.fchmod(descriptor, stat.S_IMODE(path.stat().st_mode))
                if os.geteuid() == 0:
                    os.fchown(descriptor, path.stat().st_uid, path.stat().st_gid)
            os.fsync(descriptor)
    except OSError as error:
        hint = "Make it writable, or add the entry in docs/mcp.md by hand."
        raise Refusal("not_writable", f"{path} cannot be written: {error.strerror}.", hint) from None
