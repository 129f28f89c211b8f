import os
from argparse import ArgumentParser, Namespace

from csa.cli import flags, run_flags
from csa.tasks.resume import resume

EXAMPLES = (
    "csa resume --task fix",
    "csa resume --task fix --allow-bash 'npm test' -m 'You may run the tests now.'",
    "csa resume --task audit --mode write --scope src -m 'Fix what you found.'",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "csa resume --task ID [-m TEXT | --prompt FILE] [FLAG ...]"
    flags.add_task(parser, required=True)
    flags.add_prompt(parser, required=False, what="the prompt (default: continue)")
    run_flags.add_options(parser, "resume")


def run(arguments: Namespace) -> int:
    root = flags.location_of(arguments).root
    choices = run_flags.choices_of(arguments, "resume")
    prompt = None
    if arguments.message is not None or arguments.prompt is not None:
        prompt = flags.prompt_of(arguments)
    launched = resume(root, arguments.task, choices, prompt, attached=not arguments.detach)
    # A person who was shown a delegation's summary gets one again. Programs always get JSON.
    for_people = os.isatty(1) and launched.task.delegated
    as_json = arguments.json or not (for_people or arguments.format)
    return run_flags.wait_and_print(launched, arguments, as_json=as_json)
