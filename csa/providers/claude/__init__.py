"""Claude Code, in print mode with its control protocol.

`command` starts it with the `settings` that leave csa as the only one who can allow a call. Over the control protocol,
`control` has it confirm those settings and a hook, through which each call then comes. `dialogue` reads the rest.
"""

import os

from csa.providers.installation import Installation


def config_folder() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


def installation(home: str) -> Installation:
    folders = [f"{home}/.claude"]
    # This file holds the account, and also the settings of each project.
    state_files = [f"{home}/.claude.json"]
    if chosen := os.environ.get("CLAUDE_CONFIG_DIR"):
        folders.append(os.path.abspath(chosen))
        state_files.append(os.path.abspath(f"{chosen}/.claude.json"))
    return Installation(
        logins=[*state_files, *(f"{folder}/.credentials.json" for folder in folders)],
        settings_folders=folders,
        settings_files=[*state_files, *(f"{folder}/settings.json" for folder in folders)],
        # Claude keeps a control socket and command output there, and trusts both.
        hidden_in_temp=["cc-socks"],
        read_only_in_temp=[f"claude-{os.getuid()}"],
        private_variables=["ANTHROPIC_", "CLAUDE_CODE_MESSAGING_", "CLAUDE_CODE_SHELL_PREFIX"],
        variables=["CLAUDE"],
        program_folders=[".claude/local"],
        program_data=[".local/share/claude"],
    )
