"""The flags of the verbs that start a worker."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from csa.cli.flags import add_check, add_max_bytes, positive, positive_whole
from csa.model import DEFAULT_PROVIDER, PROVIDERS, Mode
from csa.permissions.modes import MODE_NAMES, parse_mode
from csa.run import Caps
from csa.tasks.admission import Launched
from csa.tasks.config import read_config
from csa.tasks.inputs import read_object
from csa.tasks.options import EFFORTS, Wishes


def add_provider(parser: ArgumentParser) -> None:
    text = f"the worker's CLI (default: {DEFAULT_PROVIDER}; cursor is unverified)"
    parser.add_argument("--provider", choices=PROVIDERS, default=DEFAULT_PROVIDER, help=text)


def add_work(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the work").add_argument
    add("--mode", choices=[mode.value for mode in Mode], help="review changes nothing, and is where a task starts")
    add("--scope", dest="scopes", action="append", metavar="PATH", help="a file or folder that may change; repeatable")
    add("--schema", metavar="FILE|none", help="a JSON Schema for the answer; a review has a preset, and none is prose")
    add("--verify", metavar="CMD", help="a command that csa runs at the end, and that has to pass")


def add_worker(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("permissions").add_argument
    add("--allow-bash", action="append", metavar="PREFIX", help="allow commands that start so; repeatable")
    add("--allow-runners", action="store_true", help="allow the well-known test, lint and build runners")
    add("--browser", action="store_true", help="give the worker a headless browser")
    add("--permission-mode", choices=MODE_NAMES, metavar="MODE", help=f"{', '.join(MODE_NAMES)} (default: dont-ask)")
    add("--policy", metavar="FILE", help="a JSON file of rules and defaults")
    add("--on-permission", metavar="CMD", help="a command that answers each request, as JSON on stdin and stdout")
    add("--inherit-settings", action="store_true", help="load all of Claude's settings files, allow rules included")
    add("--sandbox", action=BooleanOptionalAction, help="have the kernel confine shell commands")
    add("--allow-write", action="append", metavar="PATH", help="let sandboxed commands write here too; repeatable")
    add("--allow-network", action="store_true", help="let sandboxed commands use the network")
    add = parser.add_argument_group("dependencies").add_argument
    add("--borrow", dest="borrowing", action=BooleanOptionalAction, help="lend the task's tree your dependencies")
    add("--setup", metavar="CMD", help="instead of borrowing, run CMD once in the task's new tree")
    add = parser.add_argument_group("model and caps").add_argument
    add("--model", help="an alias such as sonnet, or a full model id")
    add("--effort", choices=EFFORTS)
    add("--max-turns", type=positive_whole, metavar="N", help=f"default: {Caps.max_turns}")
    add("--budget-usd", type=positive, metavar="X", help=f"default: {Caps.budget_usd:g}")
    add("--timeout-min", type=positive, metavar="M", help=f"default: {Caps.timeout_min:g}")
    add("--idle-min", type=positive, metavar="M", help=f"stop a worker this long silent (default: {Caps.idle_min:g})")
    parser.add_argument("--detach", action="store_true", help="return as soon as the worker is running")
    add_check(parser)
    add_max_bytes(parser)


def wishes_of(arguments: Namespace) -> Wishes:
    given = {name: value for name in vars(Wishes()) if (value := getattr(arguments, name, None)) is not None}
    for name, convert in (("mode", Mode), ("permission_mode", parse_mode), ("policy", read_config)):
        if name in given:
            given[name] = convert(given[name])
    return Wishes(**given)


def schema_of(arguments: Namespace) -> dict[str, object] | None:
    return None if arguments.schema in (None, "none") else read_object(arguments.schema, "schema")


def attend(launched: Launched, arguments: Namespace, *, as_json: bool) -> int:
    # Loaded only now, while the worker starts up.
    from csa.cli.attend import see_through

    return see_through(launched, arguments, as_json=as_json)
