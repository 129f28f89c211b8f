"""What every worker is told about its situation, beside the caller's prompt."""

import json
import os

from csa.model import Mode, PermissionMode
from csa.providers.base import Brief


def instructions(brief: Brief) -> str:
    options = brief.options
    lines = [
        "You are a worker on one bounded task, handed to you by another agent or a script.",
        "Nobody will answer a question: make a sensible assumption, state it, and carry on.",
        "Every tool call is checked. When one is denied, do not repeat it or reach the same end another way; "
        "do what you can without it, and say what was missing.",
        "Never commit, stage, stash or switch branches. Write no report files. Leave nothing running.",
    ]
    if options.mode is Mode.REVIEW:
        lines.append("This is a read-only task. Change no file.")
    else:
        scopes = [os.path.relpath(f"{brief.tree}/{scope}", brief.workdir) for scope in options.scopes]
        lines.append(f"You may change only these paths, relative to the working directory: {json.dumps(scopes)}.")
    if options.permission_mode in (PermissionMode.DONT_ASK, PermissionMode.READ_ONLY):
        lines.append(
            "The shell runs plain read-only commands (cat, ls, grep, rg, find, sed -n, read-only git) "
            "on paths inside the working directory, with no variables or substitutions."
        )
    if options.allow_bash and options.permission_mode is not PermissionMode.READ_ONLY:
        lines.append(f"Commands that start with one of these are allowed too: {json.dumps(options.allow_bash)}.")
    if options.verify:
        lines.append(f"When you finish, your work is checked with this command: {json.dumps(options.verify)}.")
    lines += brief.notices
    if brief.schema is None:
        lines.append("Your final message is the deliverable: what you found or did, how you checked it, what is left.")
    else:
        lines.append("The structured output is the deliverable. Always finish by giving it.")
    return "\n".join(lines)
