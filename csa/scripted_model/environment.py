"""An environment built from nothing, in which an agent CLI knows only the scripted model."""

import os
from collections.abc import Iterable

from csa.scripted_model.agent import load_cast
from csa.types.options import DEFAULT_PROVIDER

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


def rehearsal_environment(
    home: str, model_url: str, program_folders: Iterable[str], provider: str = DEFAULT_PROVIDER
) -> dict[str, str]:
    cast = load_cast(provider)
    return {
        "HOME": home,
        "PATH": os.pathsep.join(dict.fromkeys([*program_folders, *SYSTEM_PATH])),
        "LANG": "C.UTF-8",
        **(cast.configure(home, model_url) if cast else {}),
    }
