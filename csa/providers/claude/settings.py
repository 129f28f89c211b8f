"""The settings that make csa the only one who can allow a call, whatever the user's own say."""

import glob
import re
from collections.abc import Iterator

from csa.providers.base import Brief, Confined, Message
from csa.providers.claude import config_folder, settings_files
from csa.providers.claude.command import prelude_path
from csa.providers.claude.imports import as_glob, forbidden_imports
from csa.providers.claude.tools import BROWSER_DENIED
from csa.providers.project import folders_down_to_workdir, is_own_note
from csa.providers.shell import system_bash
from csa.scope import contains
from csa.types.notes import Note, note
from csa.types.permission import PermissionMode

SCRUB = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"
SWITCHES = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_CRON": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # Without the project's settings, only this brings its CLAUDE.md back.
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
    # Each command starts in the working directory, which is where the gate resolves its paths.
    "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",
    # The variable behind `--bare`, which skips the gate's hook without a word.
    "CLAUDE_CODE_SIMPLE": "0",
    # With this on, the worker has no tools but those that start other agents.
    "CLAUDE_CODE_COORDINATOR_MODE": "0",
    # A tool that the API runs, so that the gate would never hear of it.
    "CLAUDE_CODE_DISABLE_ADVISOR_TOOL": "1",
    # With this on, no session is saved to resume.
    "CLAUDE_CODE_SKIP_PROMPT_HISTORY": "0",
    "CLAUDE_CODE_PLUGIN_DIRS": "",
    # This turns on a part of Claude's own sandbox.
    SCRUB: "0",
}
# An organisation may overrule these, and the run still goes on.
PREFERENCES: Message = {
    # Claude's own sandbox puts empty files in the tree, and csa's cannot start inside it.
    "sandbox": {"enabled": False},
    # A named agent or a style would replace the tools and the instructions.
    "agent": "",
    "outputStyle": "default",
    # Some of them start many agents of their own.
    "disableBundledSkills": True,
    # Nobody but the caller steers the worker.
    "crossSessionInbound": "refuse",
    "remoteControlAtStartup": False,
}


def variables(confined: Confined | None) -> dict[str, str]:
    chosen = {**SWITCHES, "CLAUDE_CODE_SHELL": system_bash()}
    if confined is not None:
        chosen.update(TMPDIR=confined.temp, CLAUDE_CODE_TMPDIR=confined.temp, CLAUDE_CODE_SHELL_PREFIX=confined.program)
    return chosen


def guards(brief: Brief, confined: Confined | None) -> Message:
    """The settings that Claude must confirm.

    The variables are here too, because a settings file's `env` beats the process's, and this one beats those.
    """
    chosen = {**variables(confined), "CLAUDE_ENV_FILE": prelude_path(brief)}
    if brief.options.effort:
        # The user's own would beat the flag.
        chosen["CLAUDE_CODE_EFFORT_LEVEL"] = brief.options.effort
    excluded = forbidden_imports(brief)
    if not brief.options.inherit_settings:
        excluded += _excluded_notes(brief)
    return {
        "disableAllHooks": True,
        "disableSkillShellExecution": True,
        "env": chosen,
        "claudeMdExcludes": excluded,
    }


def settings(brief: Brief, confined: Confined | None) -> Message:
    managed_servers = settings_files.names_in(settings_files.MANAGED_MCP, "mcpServers")
    return {
        **PREFERENCES,
        **guards(brief, confined),
        "permissions": {"deny": _deny_rules(brief), "additionalDirectories": _own_folders(brief)},
        # A plugin can start programs, such as a language server, outside the gate and the sandbox.
        "enabledPlugins": dict.fromkeys(_plugins(brief), False),
        "deniedMcpServers": [{"serverName": name} for name in managed_servers if re.fullmatch(r"[\w-]+", name)],
    }


def lost_protection(brief: Brief) -> Note | None:
    """A warning, if csa switches off a confinement that the user has asked for and puts none in its place."""
    has_sandbox = settings_files.value_in(settings_files.users_file(), "sandbox", "enabled") is True
    scrubs = settings_files.users_variable(SCRUB).lower() in ("1", "true", "yes", "on")
    runs_nothing = brief.options.permission_mode is PermissionMode.READ_ONLY
    if brief.options.sandbox or runs_nothing or not (has_sandbox or scrubs):
        return None
    name = SCRUB
    if has_sandbox:
        name = "sandbox"
    template = "Claude's own {name} is off in this run, because it puts files in the tree. Add --sandbox to use csa's."
    return note("agent_sandbox_off", template, name=name)


def _own_folders(brief: Brief) -> list[str]:
    """What the worker is told to read outside its tree. `blockReadsOutsideWorkingDirectories` would refuse it."""
    folders = [f"{brief.task_folder}/review", f"{brief.attempt_folder}/browser"]
    return [*folders, *filter(None, (brief.scratch, brief.alias))]


def _plugins(brief: Brief) -> Iterator[str]:
    yield from settings_files.merged_names(brief, "enabledPlugins")
    # A folder of skills can be a plugin without any setting.
    for manifest in glob.glob(f"{glob.escape(config_folder())}/skills/*/.claude-plugin/plugin.json"):
        yield f"{settings_files.value_in(manifest, 'name')}@skills-dir"


def _excluded_notes(brief: Brief) -> Iterator[str]:
    """The notes that Claude must not load, as globs."""
    for folder in folders_down_to_workdir(brief):
        for path in (f"{folder}/CLAUDE.md", f"{folder}/.claude/CLAUDE.md"):
            if not is_own_note(brief.on_disk(path), brief):
                yield as_glob(path)
    for path, _ in settings_files.project_files(brief):
        yield from settings_files.names_in(path, "claudeMdExcludes")


def _deny_rules(brief: Brief) -> list[str]:
    deny = ["mcp__*"]
    if brief.options.browser:
        deny = list(BROWSER_DENIED)
    if not brief.options.inherit_settings:
        for path, folder in settings_files.project_files(brief):
            deny += [_anchored(rule, folder) for rule in settings_files.names_in(path, "permissions", "deny")]
    if brief.alias:
        deny += _edit_rules_at_alias(brief, brief.alias)
    return list(dict.fromkeys(deny))


def _edit_rules_at_alias(brief: Brief, alias: str) -> Iterator[str]:
    """Claude knows the tree by one path, and would let an edit by the other pass. csa holds the reads itself."""
    for pattern in settings_files.denied_globs(brief, "Edit"):
        for old, new in ((brief.tree, alias), (alias, brief.tree)):
            if contains(old, pattern):
                yield _anchored(f"Edit({pattern.removeprefix(old)})", new)


def _anchored(rule: str, folder: str) -> str:
    """A rule that means the same in another file. `Read(/x)` is relative to the file that holds it."""
    match = re.fullmatch(r"(Read|Edit|Write)\((/(?!/).*)\)", rule, re.DOTALL)
    if match is None:
        return rule
    as_pattern = re.sub(r"[\\\[\]*]", r"\\\g<0>", folder)
    as_rule = re.sub(r"[\\()]", r"\\\g<0>", as_pattern)
    return f"{match[1]}(/{as_rule}{match[2]})"
