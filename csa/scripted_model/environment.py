"""An environment built from nothing, in which an agent CLI knows only the scripted model."""

import os
from collections.abc import Iterable

from csa.scripted_model.agent import load_agent
from csa.types.options import DEFAULT_PROVIDER

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


def scripted_environment(
    home: str, model_url: str, program_folders: Iterable[str], provider: str = DEFAULT_PROVIDER
) -> dict[str, str]:
    environment = {
        "HOME": home,
        "PATH": os.pathsep.join(dict.fromkeys([*program_folders, *SYSTEM_PATH])),
        "LANG": "C.UTF-8",
    }
    if agent := load_agent(provider):
        environment.update(agent.configure(home, model_url))
    return environment
