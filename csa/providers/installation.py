"""What the agent CLIs keep on the user's machine.

Whichever agent does the work, the logins and settings of all of them have to be kept from it. So each adapter states
its own in its `__init__`, which imports nothing else of the adapter.
"""

import os
from importlib import import_module

from csa.types.options import PROVIDERS
from csa.types.record import Record


class Installation(Record):
    """One agent's files and variables. Paths are absolute unless stated, and need not exist."""

    # Files that a worker may never read. Not their folders, from which workers read skills and saved tool output.
    logins: list[str] = []
    # What the agent obeys or runs, outside any sandbox. A file inside one of the folders is named if people often make
    # it a link into a repository of dotfiles.
    settings_folders: list[str] = []
    settings_files: list[str] = []
    # Where it keeps the programs that it has downloaded. Unlike its settings, no command needs to see these.
    cache_folders: list[str] = []
    # Names in the agent's temporary folder, which it shares with its commands.
    hidden_in_temp: list[str] = []
    read_only_in_temp: list[str] = []
    # The starts of the names of variables that a sandboxed command never gets.
    private_variables: list[str] = []
    # The starts of the names of its other variables. Such a command gets those that do not speak of a key or a token.
    variables: list[str] = []
    # From the home folder: where its own installer puts the program, and what else that program needs to start.
    program_folders: list[str] = []
    program_data: list[str] = []


def all_agents(home: str) -> Installation:
    """The installations of every agent, as one."""
    merged = Installation()
    for name in PROVIDERS:
        installation = import_module(f"csa.providers.{name}").installation(home)
        for field, values in vars(installation).items():
            getattr(merged, field).extend(values)
    return merged


def named_path(variable: str) -> list[str]:
    """The path that a variable names, if it is set. A relative one would lead into the repository, and is left out."""
    path = os.path.expanduser(os.environ.get(variable, ""))
    if not os.path.isabs(path):
        return []
    return [os.path.normpath(path)]
