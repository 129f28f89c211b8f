"""Scopes that do not exist yet."""

import os

import pytest

from csa.sandbox.lifecycle import sweep
from csa.sandbox.placeholders import looks_like_file

WAIT = "echo ready; read -r _"


@pytest.mark.parametrize("name", ["a.py", "x.test.ts", "Makefile", "LICENSE", ".gitignore", "$id.tsx"])
def test_names_of_files(name):
    assert looks_like_file(f"/repo/{name}")


@pytest.mark.parametrize("name", ["src", "v1.2", "conf.d", ".github", "[id]", "my docs", "API"])
def test_names_of_folders(name):
    assert not looks_like_file(f"/repo/{name}")


def test_a_command_can_create_a_missing_file_or_folder(world):
    world.sandbox("new/it's deep", "lib/mod.py", "src/__init__.py", allow_write=[world.outside / "cache"])
    world.succeeds("""mkdir "new/it's deep" && echo a > "new/it's deep/a" && echo b > lib/mod.py""")
    world.succeeds(f"touch src/__init__.py {world.outside}/cache/entry")
    world.all_fail("touch new/other", "touch lib/other.py")
    assert (world.tree / "new/it's deep/a").read_text() == "a\n"
    assert (world.tree / "lib/mod.py").read_text() == "b\n"
    assert (world.tree / "src/__init__.py").exists()


def test_an_unused_placeholder_goes_with_its_command(world):
    before = sorted(os.listdir(world.tree))
    world.sandbox("new/deep", "lib/mod.py")
    assert world.run("exit 7").code == 7
    assert sorted(os.listdir(world.tree)) == before


def test_a_placeholder_stays_while_another_command_uses_it(own_world):
    own_world.sandbox("new")
    slow = own_world.start(f"{WAIT}; echo late > new/file")
    own_world.next_line(slow)
    own_world.succeeds("true")
    slow.communicate("\n", timeout=30)
    assert (own_world.tree / "new/file").read_text() == "late\n"


def test_sigterm_ends_the_command_and_drops_the_placeholder(own_world):
    own_world.sandbox("new.py")
    command = own_world.start(WAIT)
    own_world.next_line(command)
    command.terminate()
    assert command.wait(30) == 143
    assert not (own_world.tree / "new.py").exists()


def test_sweep_cleans_up_after_a_killed_launcher(own_world):
    own_world.sandbox("unused.py", "used.py", "new/deep")
    command = own_world.start(f"echo x > used.py; mkdir -p /tmp/a/b; chmod 0 /tmp/a; {WAIT}", start_new_session=True)
    own_world.next_line(command)
    os.killpg(command.pid, 9)
    own_world.launcher.kill()
    assert (own_world.tree / "unused.py").exists()
    for _ in range(2):
        sweep(own_world.nonce, str(own_world.tree))
    assert [name for name in ("unused.py", "used.py", "new") if (own_world.tree / name).exists()] == ["used.py"]
    assert not own_world.temp.parent.exists()
