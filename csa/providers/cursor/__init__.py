"""Cursor's CLI in print mode. Unverified: it is written from the documentation, and has met only a stand-in.

It has no way to ask csa about a call, so `dialogue` only reads its output, and the scope check is the one guard.
"""

from csa.providers.installation import Installation, named_path


def installation(home: str) -> Installation:
    folders = [f"{home}/.cursor", f"{home}/.config/cursor", *named_path("CURSOR_CONFIG_DIR")]
    folders += [f"{config_home}/cursor" for config_home in named_path("XDG_CONFIG_HOME")]
    return Installation(
        logins=[f"{folder}/auth.json" for folder in folders],
        settings_folders=folders,
        variables=["CURSOR_"],
    )
