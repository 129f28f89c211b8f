"""Refusing a repository that has opencode plugins.

opencode has a second plugin loader, which heeds neither `--pure` nor OPENCODE_DISABLE_PROJECT_CONFIG.
"""

import glob
import os
import re
from collections.abc import Iterator

from csa.errors import CapabilityUnsupportedError
from csa.providers.base import Brief
from csa.providers.project import ancestry, mentions
from csa.scope import contains

CONFIGS = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_NAMES_PLUGINS = re.compile(rb'"plugins?"(?!\s*:\s*\[\s*\])')


def refuse_project_plugins(brief: Brief) -> None:
    for folder in ancestry(brief.workdir):
        in_repository = contains(brief.tree, folder) or contains(brief.source, folder)
        if found := in_repository and next(_plugin_sources(folder), None):
            message = f"opencode would run the plugins of {found}, and csa cannot switch that off."
            raise CapabilityUnsupportedError(message, "Move that away for the run, or choose another --provider.")


def _plugin_sources(folder: str) -> Iterator[str]:
    for place in glob.glob(f"{glob.escape(folder)}/.opencode/plugin*/"):
        if any(name.endswith((".js", ".ts")) for name in os.listdir(place)):
            yield place
    yield from (f"{folder}/{name}" for name in CONFIGS if mentions(f"{folder}/{name}", _NAMES_PLUGINS))
