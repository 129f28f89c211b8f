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
        "Never commit, stage, stash or switch branches. Write no report files. Leave nothing running.",
    ]
    if options.mode is Mode.REVIEW:
        lines.append("This is a read-only task. Change no file of the project.")
    else:
        scopes = [os.path.relpath(f"{brief.tree}/{scope}", brief.workdir) for scope in options.scopes]
        lines.append(f"You may change only these paths, relative to the working directory: {json.dumps(scopes)}.")
    lines += _what_runs(brief)
    if options.verify:
        lines.append(f"When you finish, your work is checked with this command: {json.dumps(options.verify)}.")
    lines += brief.notices
    if brief.schema is None:
        lines.append("Your final message is the deliverable: what you found or did, how you checked it, what is left.")
    else:
        lines.append("The structured output is the deliverable. Always finish by giving it.")
    return "\n".join(lines)


def _what_runs(brief: Brief) -> list[str]:
    options, mode = brief.options, brief.options.permission_mode
    if mode is PermissionMode.READ_ONLY:
        return [advice.READS]
    rules = [*options.rules, *options.config_rules]
    if mode is PermissionMode.FULL_AUTO:
        rules = [Rule(PolicyResult.ALLOW, Kind.SHELL)]
    runners = options.allow_runners or mode is PermissionMode.AUTO
    lines = advice.what_runs(options.mode, options.allow_bash, rules, allow_runners=runners)
    if mode not in (PermissionMode.DONT_ASK, PermissionMode.FULL_AUTO):
        lines.append("You may try other commands: they wait for the caller's approval.")
    if brief.scratch:
        lines.append(advice.scratch_folder(brief.scratch))
    return lines
