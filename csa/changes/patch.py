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
from csa.system.files import CHUNK, replacing, write_all
from csa.types.record import Record

PATCH_NAME = "changes.patch"
CONTENTS_NAME = "changes.bin"
# `git apply --stat` reads a patch whole.
_MAX_PATCH_IN_MEMORY = 16 << 20
# Git would otherwise map all of the contents into its memory at once.
_SMALL_WINDOWS = ("-c", "core.packedGitWindowSize=1m", "-c", "core.packedGitLimit=8m")

# A change, the store that holds its first state, and the one that holds its second.
Sourced = tuple[Change, ContentStore, ContentStore]


class Recorded(Record):
    files: list[Change]


def write_changes(outcome: CheckResult, folder: str) -> list[str]:
    """Writes the attempt's patch and the contents behind it. Returns the changed paths that the patch leaves out."""
    changes = outcome.changes
    with examining("write the patch"):
        os.makedirs(folder, 0o700, exist_ok=True)
        changes.contents.save(f"{folder}/{CONTENTS_NAME}", Recorded(changes.files))
        with replacing(f"{folder}/{PATCH_NAME}") as descriptor:
            for chunk in _render(
                [(change, changes.contents, changes.contents) for change in changes.files], stat=False
            ):
                write_all(descriptor, chunk)
    return [change.path for change in changes.files if not change.is_copied]


def net_changes(attempt_folders: Iterable[str]) -> tuple[list[Sourced], list[str]]:
    """Each file from before its first change to after its last, and the folders of the attempts that changed any."""
    net: dict[str, Sourced] = {}
    changed_in = []
    with examining("read the recorded changes"):
        for folder in attempt_folders:
            if not os.path.exists(f"{folder}/{CONTENTS_NAME}"):
                continue
            contents, manifest = ContentStore.load(f"{folder}/{CONTENTS_NAME}")
            files = Recorded.from_json(manifest).files
            changed_in += [folder] if files else []
            for change in files:
                first, source, _ = net.get(change.path, (change, contents, contents))
                net[change.path] = first.copy(after=change.after), source, contents
    in_order = (net[path] for path in sorted(net))
    return [found for found in in_order if fingerprint(found[0].before) != fingerprint(found[0].after)], changed_in


def net_diff(attempt_folders: Iterable[str], *, stat: bool) -> bytes:
    return b"".join(stream_net_diff(attempt_folders, stat=stat))


def stream_net_diff(attempt_folders: Iterable[str], *, stat: bool) -> Iterator[bytes]:
    changes, changed_in = net_changes(attempt_folders)
    with examining("read the recorded changes"):
        # One attempt's patch serves as it is, which also works where nothing can be written.
        ready = f"{changed_in[0]}/{PATCH_NAME}" if len(changed_in) == 1 else ""
        size = os.path.getsize(ready) if os.path.isfile(ready) else 0
        if not size or (stat and size > _MAX_PATCH_IN_MEMORY):
            yield from show_changes(changes, stat=stat)
            return
        yield _left_out_of(changes)
        with open(ready, "rb") as patch:
            if stat:
                options = ("-c", "core.quotePath=false", "apply", "--stat", "--whitespace=nowarn")
                yield git("/", *options, env=private_environment(os.devnull), stdin=patch.fileno())
            else:
                yield from iter(lambda: patch.read(CHUNK), b"")


def show_changes(changes: Sequence[Sourced], *, stat: bool) -> Iterator[bytes]:
    """The patch or its statistics, after a line for each file that it leaves out. `git apply` skips those lines."""
    yield _left_out_of(changes)
    yield from _render(changes, stat=stat)


def _left_out_of(changes: Sequence[Sourced]) -> bytes:
    return left_out(change.path for change, _, _ in changes if not change.is_copied)


def left_out(paths: Iterable[str]) -> bytes:
    return "".join(f"# changed, but not copied: {json.dumps(path)}\n" for path in paths).encode()


def _render(changes: Sequence[Sourced], *, stat: bool) -> Iterator[bytes]:
    copied = [sourced for sourced in changes if sourced[0].is_copied]
    if not copied:
        return
    with temporary_git_dir() as git_dir:
        env = private_environment(git_dir)
        with GitProcess(git_dir, "fast-import", "--quiet", "--depth=0", env=env, stdin=subprocess.PIPE) as job:
            try:
                job.pipe.writelines(_commit("before", ((c.path, c.before, contents) for c, contents, _ in copied)))
                job.pipe.writelines(_commit("after", ((c.path, c.after, contents) for c, _, contents in copied)))
                job.pipe.close()
            except BrokenPipeError:
                pass  # Git has given up, and finishing says why.
            job.finish()
        form = ("--stat=200", "--stat-graph-width=50") if stat else ("-p", "--binary", "--full-index")
        command = (*_SMALL_WINDOWS, "diff-tree", "-r", "--no-renames", *form, "refs/heads/before", "refs/heads/after")
        with GitProcess(git_dir, *command, env=env, stdout=subprocess.PIPE) as job:
            yield from iter(lambda: job.pipe.read(CHUNK), b"")
            job.finish()


def _commit(branch: str, files: Iterable[tuple[str, FileState | None, ContentStore]]) -> Iterator[bytes]:
    yield f"commit refs/heads/{branch}\ncommitter csa <csa> 0 +0000\ndata 0\n".encode()
    for path, state, contents in files:
        if state:
            yield b"M %o inline %s\ndata %d\n" % (state.mode, quote(path), state.size)
            yield contents.read(state)
            yield b"\n"
