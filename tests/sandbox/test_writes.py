"""Where a confined command can write, and where it cannot."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.repos import git, write

GIT_WRITES = (
    *("touch $(git rev-parse --git-common-dir)/hooks/pre-commit", "echo x >> $(git rev-parse --git-common-dir)/config"),
    *("mv .git moved", "git commit --allow-empty -m x"),
)
SETTINGS_WRITES = (
    *("echo x > ~/.claude/settings.json", "touch ~/.claude/new", "mv ~/.claude ~/moved"),
    *("rm ~/.claude.json", "echo x > ~/.gitconfig"),
)


def test_only_the_scope_and_the_temporary_folder_take_writes(world):
    world.sandbox("src")
    world.succeeds("mkdir src/a src/b && echo new > src/a/f && ln src/a/f src/b/f && echo t > $TMPDIR/t")
    assert (world.temp / "t").read_text() == "t\n"
    world.all_fail(
        *("echo x > README.md", "touch new", "rm docs/guide.md", "chmod +x README.md", "truncate -s0 README.md"),
        *("mv README.md src/", "ln README.md src/hard", "touch ~/notes.txt", f"echo x > {world.outside}/file"),
        *GIT_WRITES,
        *SETTINGS_WRITES,
    )
    assert (world.tree / "src/b/f").read_text() == "new\n"
    assert world.confinement.writable == sorted([str(world.tree / "src"), str(world.temp)])


def test_a_review_writes_nothing_in_the_tree(world):
    world.sandbox()
    world.all_fail("touch src/new", "echo x > README.md")


def test_the_whole_tree_as_scope_leaves_git_records_and_protected_files_closed(world):
    write(world.tree, {".mcp.json": "{}", ".claude/settings.json": "{}", "pkg/.env": "", "pkg/lib/.git/config": ""})
    world.sandbox(".")
    world.succeeds("touch new && echo x > .env.example && sed -i s/1/2/ src/app.py")
    world.succeeds(f"""{world.python} -c 'import os; os.rename("new", "pkg/lib/new")'""")
    world.all_fail(
        *GIT_WRITES,
        *("echo x > .agent-runs/claude/t/run.json", "touch .agent-runs/new", "mv .agent-runs moved"),
        *("echo x > .env", "rm .env", "echo x > .mcp.json", "touch .claude/new", "echo x > pkg/.env"),
        *("echo x > pkg/lib/.git/config", "mv pkg/lib pkg/moved", "mv pkg moved"),
    )


def test_a_scope_that_names_a_protected_path_opens_only_that(own_world):
    write(own_world.tree, {".claude/settings.json": "{}", ".claude/commands/a.md": ""})
    own_world.sandbox(".", ".env", ".claude/commands")
    own_world.succeeds("echo x > .env && touch .claude/commands/b.md")
    own_world.all_fail("echo x > .claude/settings.json")


def test_a_worktree_cannot_touch_the_main_tree_or_either_part_of_git(world):
    world.use_worktree()
    world.sandbox(".")
    world.succeeds("echo changed > README.md && touch new")
    world.all_fail(
        *("echo x > .git", "rm .git", "mv .git moved", "git add -A", "touch ../other"),
        *(f"touch {world.root}/{path}" for path in ("README.md", ".git/worktrees/t/HEAD", ".git/hooks/new")),
    )


@pytest.mark.parametrize("in_worktree", [False, True])
def test_allowing_a_parent_opens_nothing_that_is_guarded(world, in_worktree):
    if in_worktree:
        world.use_worktree()
    world.sandbox("src", allow_write=[world.folder], env={"CLAUDE_CONFIG_DIR": str(world.outside / "config")})
    world.succeeds(f"touch ~/new {world.outside}/new {world.root}/README.md")
    world.all_fail(
        *GIT_WRITES,
        *SETTINGS_WRITES,
        *(f"touch {world.root}/{path}" for path in (".env", ".git/config", ".agent-runs/new")),
        *(f"mv {folder} {world.folder}/moved" for folder in (world.root, world.home)),
        f"mkdir -p {world.outside}/config && touch {world.outside}/config/settings.json",
        *("cat ~/.ssh/id_test", "echo x > ~/.claude.json", "echo x > ~/.bashrc"),
    )
    assert not (world.home / ".bashrc").exists()


def test_allowing_a_guarded_path_itself_opens_nothing(own_world):
    guarded = [own_world.root / path for path in (".git/hooks", ".agent-runs/claude", ".env")]
    own_world.sandbox(allow_write=[*guarded, own_world.home / ".claude", own_world.home / ".ssh/id_test"])
    assert own_world.confinement.writable == [str(own_world.temp)]


def test_allowing_the_root_folder_still_guards_git_and_the_program(own_world):
    own_world.sandbox(allow_write=["/"])
    own_world.succeeds(f"touch {own_world.outside}/new")
    own_world.all_fail(*GIT_WRITES, f"echo >> {own_world.program}", f"touch {own_world.temp.parent}/spec")


def test_settings_that_are_links_stay_closed(own_world):
    home = own_world.home
    (home / ".claude").rename(home / "dotfiles")
    (home / ".claude").symlink_to("dotfiles")
    own_world.sandbox(allow_write=[home])
    own_world.all_fail("rm ~/.claude", "echo x > ~/dotfiles/settings.json", "cat ~/dotfiles/.credentials.json")


AGENT_SETTINGS = [
    *(".claude/settings.json", ".codex/config.toml", ".cursor/hooks.json", ".pi/agent/extensions/a.js"),
    *(".config/opencode/opencode.json", ".opencode/plugin/a.js", ".cache/opencode/bin/rg"),
    *("moved-codex/config.toml", "moved-pi/settings.json", "moved-config/opencode/opencode.json"),
    *(".config/csa/config.json", "moved-config/csa/config.json", "moved-config/git/config"),
]
AGENT_LOGINS = [
    *(".codex/auth.json", ".cursor/auth.json", ".pi/agent/models.json", ".local/share/opencode/auth.json"),
    *("moved-codex/auth.json", "moved-pi/auth.json", "moved-data/opencode/auth.json", "moved-claude/.claude.json"),
]
MOVED = {
    "CLAUDE_CONFIG_DIR": "moved-claude",
    "CODEX_HOME": "moved-codex",
    "PI_CODING_AGENT_DIR": "moved-pi",
    "XDG_CONFIG_HOME": "moved-config",
    "XDG_DATA_HOME": "moved-data",
}


@pytest.mark.parametrize("installed", [True, False])
def test_allowing_the_home_folder_opens_no_agents_settings_or_login(own_world, installed):
    home = own_world.home
    if installed:
        write(home, dict.fromkeys([*AGENT_SETTINGS, *AGENT_LOGINS], "{}"))
    before = sorted(home.rglob("*"))
    own_world.sandbox(allow_write=[home], env={name: str(home / folder) for name, folder in MOVED.items()})
    own_world.succeeds("mkdir -p ~/.config ~/.cache/other && rmdir ~/.cache/other")
    own_world.all_fail(*(f"mkdir -p $(dirname ~/{path}) && echo x > ~/{path}" for path in AGENT_SETTINGS))
    if installed:
        own_world.all_fail(*(f"cat ~/{path}" for path in AGENT_LOGINS), "mv ~/.pi ~/other", "mv ~/.config ~/other")
    assert sorted(home.rglob("*")) == before


def test_a_scope_that_is_or_becomes_a_link_opens_nothing(world):
    (world.tree / "link").symlink_to(world.outside)
    world.sandbox("link", "link/sub", "src", "docs")
    shutil.rmtree(world.tree / "docs")
    (world.tree / "docs").symlink_to(world.outside)
    world.succeeds(f"ln -s {world.outside} src/out")
    world.all_fail("touch link/new", "mkdir -p link/sub/new", "touch docs/new", "touch src/out/new")
    assert os.listdir(world.outside) == ["file"]


def test_a_scope_of_one_file_is_written_in_place_only(world):
    world.sandbox("src/app.py")
    world.succeeds("echo one > src/app.py && echo two >> src/app.py")
    world.all_fail("touch src/other.py", "sed -i s/one/1/ src/app.py", "rm src/app.py")
    assert (world.tree / "src/app.py").read_text() == "one\ntwo\n"


def test_the_inbox_is_out_of_reach_and_named_folders_are_readable(world):
    task = world.root / ".agent-runs/claude/t"
    os.mkfifo(task / "inbox")
    world.sandbox(".", readable=[task / "review", task / "a1/browser"])
    write(task, {"review/diff.patch": "diff\n"})
    (task / "review").chmod(0o777)
    assert world.succeeds(f"cat {task}/review/diff.patch; git status --porcelain") == "diff\n"
    world.all_fail(f"exec 3<> {task}/inbox", f"cat {task}/run.json", f"touch {task}/review/new")


def test_a_fifo_elsewhere_takes_no_writes(own_world):
    os.mkfifo(own_world.outside / "fifo")
    own_world.sandbox("src")
    own_world.all_fail(f"exec 3<> {own_world.outside}/fifo")


def test_tmp_is_private_and_lasts_for_the_attempt(world):
    world.sandbox()
    path = Path(f"/tmp/{world.nonce}")
    world.succeeds(f"echo kept > {path}; echo x > /dev/shm/{world.nonce}")
    assert world.succeeds(f"cat {path} ~/notes.txt") == "kept\nnotes\n"
    assert not path.exists()
    assert not Path("/dev/shm", world.nonce).exists()


def test_only_harmless_devices_exist(world):
    world.sandbox()
    devices = "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    assert world.succeeds("echo > /dev/null && ls /dev").split() == devices.split()
    world.succeeds(
        f"{world.python} -c 'import os, multiprocessing as m; os.write(os.openpty()[1], bytes(1)); m.Lock()'"
    )


def test_the_mounts_cannot_be_undone(world):
    make_writable = (
        "import ctypes, struct; c = ctypes.c_long;"
        'exit(ctypes.CDLL(None).syscall(c(442), c(-100), b".git", c(0), struct.pack("4Q", 0, 1, 0, 0), c(32)))'
    )
    world.sandbox(".")
    world.all_fail(
        *("umount -n .git", "mount -n -o remount,bind,rw .git", f"{world.python} -c '{make_writable}'"),
        *(f"unshare -Urm --propagation unchanged {world.python} -c '{make_writable}'", "touch .git/new"),
        control=["unshare", "-Urm", "bash", "-c", 'mount -n --bind .git .git && eval "$0"'],
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write another user's files")
def test_root_keeps_its_rights_over_other_users_files_in_scope(own_world):
    os.chown(own_world.tree / "src/app.py", 1234, 1234)
    own_world.sandbox("src")
    own_world.succeeds("echo x > src/app.py")
    assert git(own_world.tree, "diff", "--name-only") == "src/app.py\n"
