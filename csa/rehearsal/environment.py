"""An environment built from nothing, in which an agent CLI knows only the scripted model."""

import os
from collections.abc import Iterable

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


def rehearsal_environment(home: str, model_url: str, program_folders: Iterable[str]) -> dict[str, str]:
    return {
        "HOME": home,
        "PATH": os.pathsep.join(dict.fromkeys([*program_folders, *SYSTEM_PATH])),
        "LANG": "C.UTF-8",
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": "placeholder-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
