"""Start-up files that make a plain bash of the shell that Codex chooses, which is the user's login shell."""

import os
import re
import shlex

from csa.providers.base import Brief
from csa.providers.shell import exports, runner

# Set for Codex or for these files alone.
RESTORED = ("RUST_LOG", "ZDOTDIR")


def startup_variables(brief: Brief, environment: dict[str, str]) -> dict[str, str]:
    """Writes the files, where the worker cannot, and returns the variables that lead a shell to them."""
    folder = f"{brief.attempt_folder}/shell"
    os.makedirs(folder, exist_ok=True)
    users_own = {name: environment[name] for name in RESTORED if name in environment}
    files = {
        # The gate reads a command as bash does, and to zsh `>! file` is a redirection to that file.
        ".zshenv": f'exec {shlex.join(runner(None))} "$ZSH_EXECUTION_STRING"\n',
        "bashenv": f"unset BASH_ENV {' '.join(RESTORED)}; {exports(users_own)}\n",
    }
    for name, text in files.items():
        with open(f"{folder}/{name}", "wb") as file:
            file.write(os.fsencode(text))
    # bash expands this one's value.
    return {"ZDOTDIR": folder, "BASH_ENV": re.sub(r"[\\$`]", r"\\\g<0>", f"{folder}/bashenv")}
