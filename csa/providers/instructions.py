"""What every worker is told about its situation, beside the caller's prompt."""

import json
import os

from csa.permissions import advice
from csa.providers.base import Brief
from csa.types.options import Mode
from csa.types.permission import Kind, PermissionMode, PolicyResult, Rule


def instructions(brief: Brief) -> str:
    options = brief.options
    lines = [
        "You are a worker on one bounded task, handed to you by another agent or a script.",
        "Nobody will answer a question: make a sensible assumption, state it, and carry on.",
        "Every tool call is checked. A denial says why, and either what would work instead or that it is final.",
        "Write no report files. Leave nothing running.",
    ]
    if not brief.has_own_git:
        lines.append("Never commit, stage, stash or switch branches.")
    if options.mode is Mode.REVIEW:
        lines.append("This is a read-only task. Change no file of the project.")
    else:
        scopes = _from_workdir(options.scopes, brief)
        lines.append(f"You may change only these paths, relative to the working directory: {scopes}.")
        if options.protect:
            lines.append(f"Of those, you may not change these: {_from_workdir(options.protect, brief)}.")
    lines += _what_runs(brief)
    for command in options.verify_commands:
        lines.append(f"When you finish, your work is checked with this command: {json.dumps(command)}.")
    lines += brief.notices
    if brief.schema is None:
        lines.append("Your final message is the deliverable: what you found or did, how you checked it, what is left.")
    else:
        lines.append("The structured output is the deliverable. Always finish by giving it.")
    return "\n".join(lines)


def _from_workdir(paths: list[str], brief: Brief) -> str:
    return json.dumps([os.path.relpath(f"{brief.tree}/{path}", brief.workdir) for path in paths])


def _what_runs(brief: Brief) -> list[str]:
    options, mode = brief.options, brief.options.permission_mode
    if mode is PermissionMode.READ_ONLY:
        return [advice.READS]
    rules = [*options.rules, *options.config_rules]
    if mode is PermissionMode.FULL_AUTO:
        rules = [Rule(PolicyResult.ALLOW, Kind.SHELL)]
    runners = options.allow_runners or mode is PermissionMode.AUTO
    lines = advice.what_runs(options.mode, options.allow_bash, rules, allow_runners=runners)
    if brief.has_own_git and mode is not PermissionMode.FULL_AUTO:
        lines.append(advice.OWN_GIT)
    if options.sandbox:
        lines.append("Whatever the scopes, commands may write the files that git ignores.")
    if mode not in (PermissionMode.DONT_ASK, PermissionMode.FULL_AUTO):
        lines.append("You may try other commands: they wait for the caller's approval.")
    if brief.scratch:
        lines.append(advice.scratch_folder(brief.scratch))
    return lines
