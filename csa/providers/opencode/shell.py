"""The shell that opencode is given. It runs only what csa allowed, and without the server's password.

opencode does not ask about a command line in which it finds no program, such as `> file`.
"""

import os
import shlex

from csa.providers.shell import exports, system_bash

REFUSAL = "csa did not run this: opencode does not ask about a line with no program in it. Start it with `true`."
# Variables of the user's own that the server needs changed.
RESTORED = ("XDG_CONFIG_HOME",)
SCRIPT = """#!{bash} -p
for permit in {permits}/*.permit; do
    {{ IFS= read -rd '' folder && IFS= read -rd '' command; }} 2>/dev/null <"$permit" || continue
    if [[ $command == "$2" && $folder -ef . ]] && command -p rm -- "$permit" 2>/dev/null; then
        cd -- "$folder" || exit
        unset "${{!OPENCODE_@}}" {restored}
        {exports}
        exec {runner} {prelude}"$2"
    fi
done
echo {refusal}
exit 126
"""


class GuardedShell:
    """A script that gives each permitted command to `runner`, after the shell text in `prelude`."""

    def __init__(self, private: str, prelude: str, runner: list[str]) -> None:
        self.path = f"{private}/bash"
        self._permits = f"{private}/permits"
        self._issued = 0
        os.mkdir(self._permits)
        users_own = {name: os.environ[name] for name in RESTORED if name in os.environ}
        script = SCRIPT.format(
            bash=system_bash(),
            permits=shlex.quote(self._permits),
            restored=" ".join(RESTORED),
            exports=exports(users_own),
            prelude=shlex.quote(prelude),
            runner=shlex.join(runner),
            refusal=shlex.quote(REFUSAL),
        )
        with open(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
            file.write(os.fsencode(script))

    def permit(self, folder: str, command: str) -> None:
        """Lets that command run there, once."""
        self._issued += 1
        with open(f"{self._permits}/{self._issued}.permit", "wb") as file:
            file.write(f"{folder}\0{command}\0".encode(errors="replace"))
