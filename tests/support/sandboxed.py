"""Sandboxed runs of the stub worker, which gives each shell command to the confining program as `claude` would."""

import json
import shlex
from types import SimpleNamespace

from tests.support.delegations import DONE

SCRIPT = """
import subprocess
for command in {commands!r}:
    argv = [os.environ["CLAUDE_CODE_SHELL_PREFIX"], command]
    with open({log!r} + ".output", "w+") as output:
        code = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output).returncode
        output.seek(0)
        print(json.dumps([code, output.read()]), file=open({log!r}, "a"), flush=True)
"""


def running(stub, *commands, then=DONE):
    """The environment in which the stub runs these commands."""
    log = stub.folder / "commands.jsonl"
    log.write_text("")
    return {**stub.env, "STUB_SCRIPT": SCRIPT.format(commands=commands, log=str(log)) + then}


def outcomes(stub):
    """The exit code and the output of each."""
    lines = (stub.folder / "commands.jsonl").read_text().splitlines()
    return [SimpleNamespace(code=code, output=output) for code, output in map(json.loads, lines)]


def outputs(stub):
    """Of commands that all succeeded."""
    assert [outcome for outcome in outcomes(stub) if outcome.code] == []
    return [outcome.output for outcome in outcomes(stub)]


def delegate(stub, commands, *flags, **options):
    return stub.delegate("--no-evidence", *flags, env=running(stub, *commands), **options)


def follow(stub, run, commands, *codes, **options):
    """Resumes with the flags that the run's hint gives for refusals of these kinds, which must be all that it had."""
    assert {refusal["code"] for refusal in run["refused"]} == set(codes), run["refused"]
    flags = []
    for refusal in stub.record()["attempts"][-1]["refused"]:
        assert shlex.join(refusal["values"]["flags"]) in run["hint"]
        flags += refusal["values"]["flags"]
    return stub.resume(*flags, env=running(stub, *commands), **options)
