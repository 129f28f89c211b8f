"""The shell that a worker's commands run in: a plain bash, which is what the gate reads them as."""

import os
import shlex
from collections.abc import Mapping

from csa.providers.base import Confined
from csa.providers.find_program import find_program

USUAL_BASH = "/bin/bash"


def system_bash() -> str:
    if os.access(USUAL_BASH, os.X_OK):
        return USUAL_BASH
    return find_program(["bash"]) or USUAL_BASH


def runner(confining_program: str | None) -> list[str]:
    """The words that run a script, which follows as one more word."""
    if confining_program is not None:
        return [confining_program]
    # When stdin is a socket, bash would read ~/.bashrc.
    return [system_bash(), "--norc", "-c"]


def runner_for(confined: Confined | None) -> list[str]:
    """`runner`, in the sandbox if there is one."""
    if confined is None:
        return runner(None)
    return runner(confined.program)


def exports(variables: Mapping[str, str]) -> str:
    """Shell text that sets the variables. It is one line, so that errors keep their line numbers."""
    return "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items())
