"""Where Claude keeps its sessions: in a folder that is named after the one that they started in.

`--continue` looks in that folder, and if it is empty, for any session whose first `cwd` is the present one.
`--resume ID` finds a session in any, and goes on writing it there.
"""

import glob
import os
import re
import string

from csa.providers.base import Brief
from csa.providers.claude import config_folder
from csa.system.files import json_bytes, write_atomically

MAX_NAME = 200
_DIGITS = string.digits + string.ascii_lowercase


def session_binds(brief: Brief) -> list[tuple[str, str]]:
    """Makes the folder for the user's path really that of the task's own."""
    own = brief.at_own_path().workdir
    if own == brief.workdir:
        return []
    real, shown_at = project_folder(own), project_folder(brief.workdir)
    for folder in (real, shown_at):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    return [(real, shown_at)]


def new_uuid() -> str:
    return "{}-{}-4{}-8{}-{}".format(*(os.urandom(6).hex()[:size] for size in (8, 4, 3, 3, 12)))


def claim_session(brief: Brief, session_id: str) -> None:
    """Makes the task's own path a new session's first `cwd`. Claude refuses the id if this comes before its start."""
    own = os.path.realpath(brief.at_own_path().workdir)
    os.makedirs(project_folder(own), mode=0o700, exist_ok=True)
    write_atomically(
        f"{project_folder(own)}/{session_id}.jsonl", json_bytes({"type": "csa", "cwd": own}), durable=False
    )


def has_session(session_id: str) -> bool:
    # The file appears a moment before the conversation in it does.
    for path in glob.glob(f"{glob.escape(config_folder())}/projects/*/{glob.escape(session_id)}.jsonl"):
        with open(path, "rb") as transcript:
            if any(b'"type":"user"' in line and line.endswith(b"\n") for line in transcript):
                return True
    return False


def project_folder(workdir: str) -> str:
    # Claude counts in JavaScript's characters, of which an emoji is two.
    text = os.fsencode(os.path.realpath(workdir)).decode(errors="replace")
    units = memoryview(text.encode("utf-16")[2:]).cast("H").tolist()
    name = re.sub("[^a-zA-Z0-9]", "-", "".join(map(chr, units)))
    if len(name) > MAX_NAME:
        name = f"{name[:MAX_NAME]}-{_digest(units)}"
    return os.path.abspath(f"{config_folder()}/projects/{name}")


def _digest(units: list[int]) -> str:
    """The size of Java's signed hash of a string, in base 36."""
    number = 0
    for unit in units:
        number = (number * 31 + unit) % 2**32
    number = min(number, 2**32 - number)
    digits = ""
    while number:
        number, digit = divmod(number, len(_DIGITS))
        digits = _DIGITS[digit] + digits
    return digits or "0"
