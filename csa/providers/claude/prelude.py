"""The shell text that Claude puts before each command, after its snapshot of the user's interactive shell."""

import os
import shlex

from csa.providers.base import Brief, Confined
from csa.providers.claude.layers import users_variable
from csa.providers.shell import exports

# The gate reads a command as a plain bash would. Claude's own `rg` stands in where there is no other.
PLAIN_BASH = """\
\\builtin unalias -a
for _name in $(\\builtin compgen -A function); do
    case $_name in {kept}) ;; *) \\builtin unset -f -- "$_name" ;; esac
done
if type -P rg >/dev/null; then unset -f rg; fi
unset _name CDPATH GLOBIGNORE
set +aefkuCP +o pipefail +o posix -B
shopt -u cdable_vars dotglob expand_aliases extglob failglob globstar lastpipe nocaseglob nocasematch nullglob xpg_echo
"""


def prelude_path(brief: Brief) -> str:
    """It has to be where the worker cannot write."""
    return f"{brief.attempt_folder}/prelude.sh"


def write_prelude(brief: Brief, confined: Confined | None) -> None:
    text = exports(brief.shell_variables) + "\n"
    users_own = users_variable("CLAUDE_ENV_FILE")
    # In the sandbox, it could export again the credentials that were just dropped.
    if os.path.isabs(users_own) and confined is None:
        text = f". {shlex.quote(users_own)} 2>/dev/null\n{text}"
    # The sandbox has a `mkdir` of its own.
    text += PLAIN_BASH.format(kept="rg|pkill|mkdir" if confined else "rg|pkill")
    with open(prelude_path(brief), "wb") as file:
        file.write(os.fsencode(text))
