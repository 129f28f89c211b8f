"""The home folder's caches are copy-on-write."""

import pytest

from tests.support.islands import island
from tests.support.repos import write

FILES = {
    ".cache/tool/warm": "warm\n",
    "go/pkg/mod/warm": "warm\n",
    ".cargo/credentials.toml": "made-up\n",
    ".nvm/bin/node": "",
    "projects/other/file": "",
}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_caches_are_warm_and_writable_and_the_users_never_change(world):
    write(world.home, FILES)
    before = contents(world.home)
    world.sandbox()
    world.succeeds("echo more >> ~/.cache/tool/warm; rm -r ~/go/pkg; mkdir -p ~/.m2/a ~/.cache/new; echo 1 > ~/.m2/a/b")
    assert world.succeeds("touch ~/.cargo/lock; cat ~/.cache/tool/warm ~/.m2/a/b; ls ~/go") == "warm\nmore\n1\n"
    assert contents(world.home) == before


def test_secrets_programs_and_other_folders_are_no_caches(own_world):
    write(own_world.home, {**FILES, ".cache/huggingface/token": "made-up\n"})
    own_world.sandbox(env={"PATH": f"{own_world.home}/.nvm/bin:/usr/bin:/bin"})
    own_world.all_fail(
        *("cat ~/.cargo/credentials.toml", "cat ~/.cache/huggingface/token", "touch ~/projects/other/file"),
        *("touch ~/.nvm/bin/node", "mkdir -p ~/.nvm/lib/node_modules", "mkdir -p ~/.local/lib/python3"),
    )


def test_a_fifo_in_the_home_folder_leads_nowhere(own_world):
    listener = own_world.spawn(["bash", "-c", "mkfifo ~/fifo; exec 3<> ~/fifo; echo ready; head -1 <&3"])
    own_world.next_line(listener)
    own_world.sandbox()
    own_world.run("echo confined 1<> ~/fifo")
    own_world.spawn(["bash", "-c", "echo free > ~/fifo"])
    assert own_world.next_line(listener) == "free\n"


@pytest.mark.parametrize("mounted", ["projects", ".cache/tool"])
def test_a_home_folder_with_a_mount_in_it_still_has_its_caches(own_world, mounted):
    write(own_world.home, {**FILES, ".cache/other/warm": "warm\n"})
    with island(f"mount -t tmpfs none {own_world.home}/{mounted}") as own_world.prefix:
        own_world.sandbox()
        script = (
            "echo more >> ~/.cache/other/warm && touch ~/.cache/tool/new && ! cat ~/.npmrc ~/.cargo/credentials.toml"
        )
        assert "made-up" not in own_world.succeeds(script)
    assert (own_world.home / ".cache/other/warm").read_text() == "warm\n"
