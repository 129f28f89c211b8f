import os
from argparse import ArgumentParser, Namespace

from csa.cli.flags import add_location
from csa.cli.output import print_json
from csa.cli.run_flags import add_provider
from csa.providers import load_provider
from csa.setup.doctor import examine
from csa.tasks.paths import find_folder

EXAMPLES = ("csa doctor", "csa doctor --provider codex")


def add_arguments(parser: ArgumentParser) -> None:
    add_provider(parser)
    add_location(parser)


def run(arguments: Namespace) -> int:
    os.chdir(find_folder(arguments.cwd, allow_windows_fs=True))
    checks = examine(load_provider(arguments.provider))
    ok = all(check.ok for check in checks)
    print_json({"ok": ok, "provider": arguments.provider, "checks": [check.to_json() for check in checks]})
    return 0 if ok else 1
