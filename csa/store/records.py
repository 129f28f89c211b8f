"""Reading and writing `run.json` and an attempt's result files."""

import json
import os

from csa.store import layout
from csa.store.folders import is_shielded
from csa.store.layout import TaskFolder
from csa.system.files import LIMITS, json_bytes, read_bytes, read_json, read_regular, write_all, write_atomically
from csa.system.text import encodable
from csa.types.record import MalformedRecord, Record
from csa.types.task import FORMAT_VERSION, Answer, Task

ENDING = "ending"


class DamagedRecord(Exception):
    """A `run.json` that cannot be read."""


class ForeignRecord(DamagedRecord):
    """A run folder that another program made, such as the older `csa.py`."""


class ChangesFile(Record):
    """`changes.json`: what an attempt's scope check found."""

    changed: list[str] = []
    out_of_scope: list[str] = []
    ignored_changes: list[str] = []
    not_in_patch: list[str] = []
    # What the next attempt's check needs to know of each violation.
    standing: dict[str, object] = {}


def load_task(folder: TaskFolder) -> Task:
    try:
        data = json.loads(read_bytes(folder.record))
        _check_format(folder, data)
        task = Task.from_json(data)
        if not task.attempts:
            raise MalformedRecord("it lists no attempt")
    except OSError as error:
        if error.errno in LIMITS:
            raise
        if isinstance(error, FileNotFoundError) and not is_shielded(folder.path):
            raise ForeignRecord(f"{folder.path} is another program's run: it has no run.json.") from None
        raise DamagedRecord(f"{folder.record} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise DamagedRecord(f"{folder.record} cannot be read: {error}") from None
    # A folder that was copied or renamed by hand is the task that its name says.
    task.task, task.provider = folder.id, folder.provider
    return task


def _check_format(folder: TaskFolder, data: object) -> None:
    if not isinstance(data, dict):
        return
    version = data.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise MalformedRecord(f"it has format {version}, from a newer csa; upgrade to read it")
    if "version" not in data and isinstance(data.get("schema"), int):
        raise ForeignRecord(f"{folder.path} is another program's run: its run.json has another format.")


def task_bytes(task: Task) -> bytes:
    """The content of `run.json`."""
    data = task.to_json()
    # The latest attempt's main fields are repeated at the top for readers of the file. csa does not read them.
    latest = {name: data["attempts"][-1][name] for name in ("status", "mode", "scopes", "caps")}
    return json_bytes({**latest, **data})


def save_task(folder: TaskFolder, task: Task) -> None:
    write_atomically(folder.record, task_bytes(task))


def save_answer(attempt_folder: str, answer: Answer) -> None:
    write_atomically(f"{attempt_folder}/{layout.RESULT}", json_bytes(answer.to_json()))
    write_atomically(f"{attempt_folder}/{layout.RESULT_TEXT}", encodable(answer.result or "").encode(), durable=False)


def load_answer(attempt_folder: str) -> Answer | None:
    try:
        return Answer.from_json(read_json(f"{attempt_folder}/{layout.RESULT}"))
    except MalformedRecord:
        return None


def save_changes(attempt_folder: str, changes: ChangesFile) -> None:
    write_atomically(f"{attempt_folder}/{layout.CHANGES}", json_bytes(changes.to_json()))


def load_changes(attempt_folder: str) -> ChangesFile | None:
    try:
        return ChangesFile.from_json(read_json(f"{attempt_folder}/{layout.CHANGES}"))
    except MalformedRecord:
        return None


def said_in(folder: TaskFolder, number: int) -> tuple[str, str]:
    """The prompt of an attempt, and the messages that were sent to it."""
    prompt = _read_text(f"{folder.attempt(number)}/{layout.PROMPT}")
    messages = _read_text(f"{folder.attempt(number)}/{layout.MESSAGES}")
    return prompt, messages


def _read_text(path: str) -> str:
    return read_regular(path).decode(errors="replace").strip()


def request_of(folder: TaskFolder, task: Task) -> str:
    """All that the caller has asked of a task."""
    texts: list[str] = []
    for attempt in task.attempts:
        texts += said_in(folder, attempt.number)
    return "\n\n".join(filter(None, texts))


def load_leftovers(folder: TaskFolder) -> dict[str, str]:
    """The identity of each change that `--verify` left in a task's worktree."""
    data = read_json(folder.leftovers)
    if not isinstance(data, dict):
        return {}
    return data


def reported(attempt_folder: str) -> list[str]:
    """What a caller has been told of this attempt: request ids, and ENDING."""
    return _read_text(f"{attempt_folder}/{layout.REPORTED}").split()


def mark_reported(attempt_folder: str, item: str) -> None:
    """Adds to `reported`, if it can. A caller that cannot write is told again."""
    if item in reported(attempt_folder):
        return
    try:
        if not os.path.isdir(attempt_folder):
            os.mkdir(attempt_folder, 0o700)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(f"{attempt_folder}/{layout.REPORTED}", flags, 0o600)
        try:
            write_all(descriptor, f"{item}\n".encode())
        finally:
            os.close(descriptor)
    except OSError:
        pass
