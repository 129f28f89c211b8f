"""What `apply --3way` says to do next."""

import re

from tests.support.repos import write
from tests.support.world import WRITE_SRC


def test_the_next_step_works_once_the_conflict_is_resolved(stub):
    stub.start("--worktree", *WRITE_SRC, prompt="sh('echo theirs > src/app.py'); result()")
    write(stub.repo, {"src/app.py": "mine\n"})
    said = stub.text("apply", "--task", "t", "--3way", code=1)
    write(stub.repo, {"src/app.py": "mine\ntheirs\n"})
    (command,) = re.findall(r"`csa ([^`]+)`", said)
    assert stub.csa(*command.split())["removed"] == ["t"]
