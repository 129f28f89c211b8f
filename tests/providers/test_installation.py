"""What is known of every agent, whichever of them works."""

import subprocess
import sys

from csa.scripted_model.script import Call
from tests.support.repos import write
from tests.support.tools import PROJECT


def test_one_adapter_loads_only_the_facts_of_the_others():
    code = (
        "import sys; from csa.providers import installation, load_provider;"
        "load_provider('claude'); installation.all_agents('/home'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=PROJECT, text=True).split()
    assert {"csa.providers.claude.dialogue", "csa.providers.pi"} <= set(loaded)
    assert {name.split(".")[2] for name in loaded if name.count(".") == 3} == {"claude"}


def test_another_agents_moved_login_is_blocked(world):
    moved = world.folder / "codex"
    write(moved, {"auth.json": "made-up-login", "notes.md": "plain-notes"})
    world.env["CODEX_HOME"] = str(moved)
    world.model.play(*(Call("Read", {"file_path": str(moved / name)}) for name in ("auth.json", "notes.md")))
    world.start("--schema", "none", "--permission-mode", "full-auto")
    assert "plain-notes" in world.heard() and "made-up-login" not in world.heard()
