"""Delegations whose worker is a shell script, with another for each later round."""

import json

from tests.support.world import wait_for

DONE = 'result(structured_output={"outcome": "done", "summary": "Done.", "left": []})'


def scripted(stub, *scripts, task="t"):
    """The environment for a stub that runs the next script each time. It saves what it is told in `TASK.heard`."""
    heard = str(stub.folder / f"{task}.heard")
    open(heard, "w").close()
    code = f"""
turn = len(open({heard!r}).readlines())
open({heard!r}, "a").write(json.dumps(prompt) + "\\n")
sh(({list(scripts)!r} + ["true"] * 9)[turn])
{DONE}
"""
    return {**stub.env, "STUB_SCRIPT": code}


def heard(stub, task="t"):
    return [json.loads(line) for line in (stub.folder / f"{task}.heard").read_text().splitlines()]


def delegate(stub, scripts, *flags, task="t", **options):
    return stub.delegate("--no-evidence", *flags, task=task, env=scripted(stub, *scripts, task=task), **options)


def resume(stub, scripts, *flags, task="t", **options):
    return stub.resume(*flags, task=task, env=scripted(stub, *scripts, task=task), **options)


def pausing(stub, name="go"):
    """Shell text that waits until the test calls `go_on`, having said that it is there."""
    return f"touch {stub.folder}/{name}.reached; until test -e {stub.folder}/{name}; do sleep 0.02; done"


def reach(stub, name="go"):
    wait_for((stub.folder / f"{name}.reached").exists, f"the pause {name}")


def go_on(stub, name="go"):
    (stub.folder / name).touch()


def codes(record):
    return [warning["code"] for warning in record["warning_notes"]]
