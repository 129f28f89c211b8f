"""Changes as a patch of raw bytes, which `git apply -R` undoes."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence

from csa.changes.baseline import examining
from csa.changes.compare import Change
from csa.changes.content_store import ContentStore
from csa.changes.file_state import FileState, fingerprint
from csa.changes.violations import CheckResult
from csa.git.private_dir import private_environment, temporary_git_dir
from csa.git.run import GitProcess, git, quote
from csa.store.layout import CHANGED_CONTENTS, CHANGES_PATCH
from csa.system.files import CHUNK, Replacing, write_all
from csa.types.record import Record

# `git apply --stat` reads a patch whole.
_MAX_PATCH_IN_MEMORY = 16 << 20
# Git would otherwise map all of the contents into its memory at once.
_SMALL_WINDOWS = ("-c", "core.packedGitWindowSize=1m", "-c", "core.packedGitLimit=8m")

# A change, the store that holds its first state, and the one that holds its second.
StoredChange = tuple[Change, ContentStore, ContentStore]


class ChangesManifest(Record):
    """The manifest of `changes.bin`."""

    files: list[Change]


def write_changes(outcome: CheckResult, folder: str) -> list[str]:
    """Writes the attempt's patch and the contents behind it. Returns the changed paths that the patch leaves out."""
    files, contents = outcome.changes.files, outcome.changes.contents
    stored = [(change, contents, contents) for change in files]
    with examining("write the patch"):
        os.makedirs(folder, 0o700, exist_ok=True)
        contents.save(f"{folder}/{CHANGED_CONTENTS}", ChangesManifest(files))
        with Replacing(f"{folder}/{CHANGES_PATCH}") as descriptor:
            for chunk in _render(stored, stat=False):
                write_all(descriptor, chunk)
    return _not_copied(stored)


def net_changes(attempt_folders: Iterable[str]) -> tuple[list[StoredChange], list[str]]:
    """Each file from before its first change to after its last, and the folders of the attempts that changed any."""
    net: dict[str, StoredChange] = {}
    changed_in = []
    with examining("read the recorded changes"):
        for folder in attempt_folders:
            if not os.path.exists(f"{folder}/{CHANGED_CONTENTS}"):
                continue
            contents, manifest = ContentStore.load(f"{folder}/{CHANGED_CONTENTS}")
            files = ChangesManifest.from_json(manifest).files
            if files:
                changed_in.append(folder)
            for change in files:
                first, first_contents, _ = net.get(change.path, (change, contents, contents))
                net[change.path] = first.copy(after=change.after), first_contents, contents
    remaining = []
    for path in sorted(net):
        change = net[path][0]
        if fingerprint(change.before) != fingerprint(change.after):
            remaining.append(net[path])
    return remaining, changed_in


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


def show_changes(changes: Sequence[StoredChange], *, stat: bool) -> Iterator[bytes]:
    """The patch or its statistics, after a line for each file that it leaves out."""
    yield left_out(_not_copied(changes))
    yield from _render(changes, stat=stat)


def left_out(paths: Iterable[str]) -> bytes:
    """The lines that name the files which a patch leaves out. `git apply` skips them."""
    return "".join(f"# changed, but not copied: {json.dumps(path)}\n" for path in paths).encode()


def _not_copied(changes: Sequence[StoredChange]) -> list[str]:
    return [change.path for change, _, _ in changes if not change.is_copied]


def _render(changes: Sequence[StoredChange], *, stat: bool) -> Iterator[bytes]:
    """Has git compare two commits in a temporary repository: one with the old files, and one with the new."""
    old_files = []
    new_files = []
    for change, old_contents, new_contents in changes:
        if change.is_copied:
            old_files.append((change.path, change.before, old_contents))
            new_files.append((change.path, change.after, new_contents))
    if not old_files:
        return
    form = ["-p", "--binary", "--full-index"]
    if stat:
        form = ["--stat=200", "--stat-graph-width=50"]
    with temporary_git_dir() as git_dir:
        env = private_environment(git_dir)
        with GitProcess(git_dir, "fast-import", "--quiet", "--depth=0", env=env, stdin=subprocess.PIPE) as job:
            try:
                job.pipe.writelines(_commit("before", old_files))
                job.pipe.writelines(_commit("after", new_files))
                job.pipe.close()
            except BrokenPipeError:
                pass  # Git has given up, and finishing says why.
            job.finish()
        command = (*_SMALL_WINDOWS, "diff-tree", "-r", "--no-renames", *form, "refs/heads/before", "refs/heads/after")
        with GitProcess(git_dir, *command, env=env, stdout=subprocess.PIPE) as job:
            while chunk := job.pipe.read(CHUNK):
                yield chunk
            job.finish()


def _commit(branch: str, files: Iterable[tuple[str, FileState | None, ContentStore]]) -> Iterator[bytes]:
    """A commit of these files, as input for `git fast-import`."""
    yield f"commit refs/heads/{branch}\ncommitter csa <csa> 0 +0000\ndata 0\n".encode()
    for path, state, contents in files:
        if state:
            yield b"M %o inline %s\ndata %d\n" % (state.mode, quote(path), state.size)
            yield contents.read(state)
            yield b"\n"
