from argparse import ArgumentParser, Namespace

from csa.cli.output import print_json
from csa.cli.run_flags import add_provider
from csa.providers import load_provider
from csa.setup.doctor import examine

EXAMPLES = ("csa doctor", "csa doctor --provider codex")


def add_arguments(parser: ArgumentParser) -> None:
    add_provider(parser)


def run(arguments: Namespace) -> int:
    checks = examine(load_provider(arguments.provider))
    ok = all(check.ok for check in checks)
    print_json({"ok": ok, "provider": arguments.provider, "checks": [check.to_json() for check in checks]})
    return 0 if ok else 1
