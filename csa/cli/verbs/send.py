from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.output import print_json, show_text
from csa.tasks.control import send

EXAMPLES = ("csa send --task fix -m 'Leave the public names as they are.'",)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_task(parser, required=True)
    flags.add_prompt(parser, what="the message")


def run(arguments: Namespace) -> int:
    send(flags.task_of(arguments), flags.prompt_of(arguments))
    if arguments.json:
        print_json({"task": arguments.task, "sent": True})
    else:
        show_text(f"Sent. {arguments.task} reads it after its current step.")
    return 0
