"""Places from which csa refuses to act."""

import os

from csa.errors import Refusal
from csa.system.process import RUN_VARIABLE, in_codex_sandbox

CODEX_SANDBOX_FIXES = (
    'Run the same command with sandbox_permissions set to "require_escalated", or have the user allow csa once '
    "with `csa install --write-rule`. status, result, list and logs work inside the sandbox."
)


def refuse_inside_run() -> None:
    if os.environ.get(RUN_VARIABLE):
        message = "This command was called from inside a csa run, and a worker may not start, steer or answer tasks."
        raise Refusal("inside_run", message, "Run it from the session that started the task.")


def refuse_in_codex_sandbox() -> None:
    if in_codex_sandbox():
        message = "This is Codex's sandbox, which has no network and kills a worker when the call returns."
        raise Refusal("codex_sandbox", message, CODEX_SANDBOX_FIXES)
