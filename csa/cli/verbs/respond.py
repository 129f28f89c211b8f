from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.output import print_json, show_text
from csa.cli.style import paragraphs
from csa.tasks.control import respond
from csa.tasks.guards import refuse_inside_run
from csa.tasks.inputs import parse_object
from csa.types.permission import PermissionResponse

EXAMPLES = (
    "csa respond --task fix --request r1-4 allow --session",
    "csa respond --task fix --request r1-5 deny -m 'Use the vendored copy.'",
    """csa respond --task fix --request r1-6 allow --updated-input '{"command": "make test"}'""",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("behavior", choices=("allow", "deny"))
    flags.add_task(parser, required=True)
    parser.add_argument("--request", required=True, metavar="RID", help="the request's id, from `status`")
    parser.add_argument("--session", action="store_true", help="allow the same for the rest of the task")
    parser.add_argument("-m", "--message", metavar="TEXT", help="what a denied worker is told")
    parser.add_argument("--updated-input", metavar="JSON", help="run this input instead, if policy lets it")


def run(arguments: Namespace) -> int:
    refuse_inside_run()
    response = PermissionResponse(arguments.behavior, message=arguments.message)
    if arguments.session:
        response.scope = "session"
    if arguments.updated_input is not None:
        response.updated_input = parse_object(arguments.updated_input, "--updated-input", "response")
    outcome = respond(flags.task_of(arguments), arguments.request, response, "respond")
    if arguments.json:
        print_json({"task": arguments.task, **outcome})
    else:
        settled = {"allow": "allowed", "deny": "denied"}[str(outcome["behavior"])]
        show_text(paragraphs([f"{arguments.request} is {settled}. {outcome.get('message', '')}".strip()]))
    return 0
