"""What a worker is told that it can do, in its instructions and with a denial."""

import json
from collections.abc import Sequence

from csa.types.options import Mode
from csa.types.permission import Kind, PolicyResult, Rule

FINAL = "This is final: do not reach the same end another way. Do what you can without it, and say what was missing."
REFUSED = "Unless that says what to do instead, do not reach the same end another way; say what was missing."
CARRY_ON = "If none of that will do, carry on without it and say what was missing."
READS = (
    "The shell runs read-only commands (cat, ls, grep, rg, find, sed -n, jq, test, read-only git and the like) on "
    "literal paths inside the working directory, joined by |, && or ;, with no variables, substitutions or loops."
)
EDITS = (
    "Inside your scopes, change files with your edit tool, sed -i or cat > FILE <<'EOF', "
    "and make, move and remove them with mkdir, cp, mv, rm and chmod +x."
)
RUNNERS = "The well-known test, lint and build runners run too, with their everyday options."
OWN_GIT = "git stash, restore, add, mv, rm and commit run too, with their everyday options."
PLAINER_RUNNER = "That runner runs with fewer options, and with paths inside the working directory."
LEAVE_CHANGES = "Leave your changes as they are: the caller takes them."
PLAIN_MOVES = "Use plain mv or rm instead: nothing may be staged."

# What does the work of a command that does not run, by that command's first words.
_INSTEAD = {
    "awk": "Use an awk that only selects and prints, or cut, grep or sed -n.",
    "xargs": "Name the files or use a wildcard instead, or search with grep -r or rg.",
    "find": "Use find only to list files, and grep -r or rg to search them.",
    "git mv": PLAIN_MOVES,
    "git rm": PLAIN_MOVES,
    "sed": "Give sed a simpler script, with a delimiter that its pattern does not hold.",
    **dict.fromkeys(("source", "."), "Leave that out: the project's virtual environment is already active."),
    **dict.fromkeys(("set", "export"), "Leave that part out."),
    **dict.fromkeys(("git add", "git commit", "git reset", "git stash", "git switch"), LEAVE_CHANGES),
    **dict.fromkeys(("git checkout", "git restore"), "git show HEAD:FILE prints a file as it was."),
}


def instead_of(words: Sequence[str]) -> str:
    return _INSTEAD.get(" ".join(words[:2])) or _INSTEAD.get(" ".join(words[:1]), "")


def what_runs(mode: Mode, allow_bash: Sequence[str], rules: Sequence[Rule], *, allow_runners: bool) -> list[str]:
    """Sentences that say what runs with no approval."""
    sentences = [READS]
    if mode is Mode.WRITE:
        sentences.append(EDITS)
    prefixes = list(allow_bash)
    for rule in rules:
        if rule.kind is Kind.SHELL and rule.result is PolicyResult.ALLOW:
            if rule.match is None:
                return ["Any shell command runs, unless it is forbidden outright.", *sentences[1:]]
            prefixes.append(rule.match)
    if prefixes:
        listed = json.dumps(prefixes)
        sentences.append(f"Commands that start with exactly one of these run too, in the working directory: {listed}.")
    if allow_runners:
        sentences.append(RUNNERS)
    return sentences


def scratch_folder(path: str) -> str:
    return f"Put temporary files in your own folder {json.dumps(path)}, and write that path out in full."
