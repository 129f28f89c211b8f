"""Changes as a patch of raw bytes, which `git apply -R` undoes."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator

from csa.changes.baseline import examining
from csa.changes.content_store import DamagedStore
from csa.changes.file_state import FileState
from csa.changes.snapshot import Snapshot
from csa.git.private_dir import private_environment, temporary_git_dir
from csa.git.run import GitProcess, git, quote
from csa.store.layout import CHANGED_CONTENTS, CHANGES_PATCH
from csa.system.files import CHUNK, Replacing, write_all

# `git apply --stat` reads a patch whole.
_MAX_PATCH_IN_MEMORY = 16 << 20
# Git would otherwise map all of the contents into its memory at once.
_SMALL_WINDOWS = ("-c", "core.packedGitWindowSize=1m", "-c", "core.packedGitLimit=8m")


def write_changes(changes: Snapshot, folder: str) -> list[str]:
    """Writes the attempt's patch and the contents behind it. Returns the changed paths that the patch leaves out."""
    with examining("write the patch"):
        os.makedirs(folder, 0o700, exist_ok=True)
        changes.save(f"{folder}/{CHANGED_CONTENTS}")
        with Replacing(f"{folder}/{CHANGES_PATCH}") as descriptor:
            for chunk in _render(changes, stat=False):
                write_all(descriptor, chunk)
    return _not_copied(changes)


def net_changes(attempt_folders: Iterable[str]) -> tuple[Snapshot, list[str]]:
    """Each file from before its first change to after its last, and the folders of the attempts that changed any."""
    net = Snapshot()
    changed_in = []
    with examining("read the recorded changes"):
        for folder in attempt_folders:
            if not os.path.exists(f"{folder}/{CHANGED_CONTENTS}"):
                continue
            changes = Snapshot.load(f"{folder}/{CHANGED_CONTENTS}")
            if changes.files:
                changed_in.append(folder)
            net = net.then(changes)
    return net, changed_in


def stream_net_diff(attempt_folders: Iterable[str], *, stat: bool) -> Iterator[bytes]:
    """`show_changes` for what these attempts changed in all."""
    changes, changed_in = net_changes(attempt_folders)
    with examining("read the recorded changes"):
        path = _usable_patch(changed_in, stat=stat)
        if path is None:
            yield from show_changes(changes, stat=stat)
            return
        yield left_out(_not_copied(changes))
        with open(path, "rb") as patch:
            if stat:
                options = ("-c", "core.quotePath=false", "apply", "--stat", "--whitespace=nowarn")
                yield git("/", *options, env=private_environment(os.devnull), stdin=patch.fileno())
                return
            while chunk := patch.read(CHUNK):
                yield chunk


def _usable_patch(changed_in: list[str], *, stat: bool) -> str | None:
    """The patch of the only attempt that changed anything. It serves as it is, also where nothing can be written."""
    if len(changed_in) != 1:
        return None
    path = f"{changed_in[0]}/{CHANGES_PATCH}"
    if not os.path.isfile(path):
        return None
    size = os.path.getsize(path)
    if size == 0 or (stat and size > _MAX_PATCH_IN_MEMORY):
        return None
    return path


def show_changes(changes: Snapshot, *, stat: bool) -> Iterator[bytes]:
    """The patch or its statistics, after a line for each file that it leaves out."""
    yield left_out(_not_copied(changes))
    yield from _render(changes, stat=stat)


def left_out(paths: Iterable[str]) -> bytes:
    """The lines that name the files which a patch leaves out. `git apply` skips them."""
    return "".join(f"# changed, but not copied: {json.dumps(path)}\n" for path in paths).encode()


def _not_copied(changes: Snapshot) -> list[str]:
    return [change.path for change in changes.files if not change.is_copied]


def _render(changes: Snapshot, *, stat: bool) -> Iterator[bytes]:
    """Has git compare two commits in a temporary repository: one with the old files, and one with the new."""
    copied = [change for change in changes.files if change.is_copied]
    if not copied:
        return
    form = ["-p", "--binary", "--full-index"]
    if stat:
        form = ["--stat=200", "--stat-graph-width=50"]
    with temporary_git_dir() as git_dir:
        env = private_environment(git_dir)
        with GitProcess(git_dir, "fast-import", "--quiet", "--depth=0", env=env, stdin=subprocess.PIPE) as job:
            try:
                job.pipe.writelines(_commit("before", {change.path: change.before for change in copied}, changes))
                job.pipe.writelines(_commit("after", {change.path: change.after for change in copied}, changes))
                job.pipe.close()
            except BrokenPipeError:
                pass  # Git has given up, and finishing says why.
            job.finish()
        command = (*_SMALL_WINDOWS, "diff-tree", "-r", "--no-renames", *form, "refs/heads/before", "refs/heads/after")
        with GitProcess(git_dir, *command, env=env, stdout=subprocess.PIPE) as job:
            while chunk := job.pipe.read(CHUNK):
                yield chunk
            job.finish()


def _commit(branch: str, files: dict[str, FileState | None], changes: Snapshot) -> Iterator[bytes]:
    """A commit of these files, as input for `git fast-import`."""
    yield f"commit refs/heads/{branch}\ncommitter csa <csa> 0 +0000\ndata 0\n".encode()
    for path, state in files.items():
        if state:
            content = changes.content(state)
            if content is None:
                raise DamagedStore("saved data is damaged")
            yield b"M %o inline %s\ndata %d\n" % (state.mode, quote(path), state.size)
            yield content
            yield b"\n"
