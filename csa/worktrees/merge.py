"""Three-way merging of one file: `base` is where a change started, `theirs` its result and `ours` the target."""

import os
import stat
from collections.abc import Iterable

from csa.changes.blobs import with_crlf
from csa.changes.content_store import ContentStore
from csa.changes.file_state import EXECUTABLE, FILE, FileState, fingerprint, read_state, state_of
from csa.changes.snapshot import Change, Snapshot
from csa.changes.walk import sign
from csa.git.private_dir import private_environment
from csa.git.run import GitProcess
from csa.system.files import is_folder, parents, read_bytes, write_file
from csa.system.temporary import temporary_folder

# Git takes a file with a NUL this early for binary, and will not merge it.
_BINARY_TEST_BYTES = 8000
_REGULAR_MODES = {FILE, EXECUTABLE}


class Version:
    """One form of a file, or its absence."""

    def __init__(self, state: FileState | None, content: bytes | None = None, source: str | None = None) -> None:
        self.state = state
        # None for a large or secret file, which can still be copied from the path `source`.
        self.content = content
        self.source = source
        self.fingerprint = fingerprint(state)

    def keep_in(self, contents: ContentStore) -> FileState | None:
        return contents.keep_as(self.state, self.content)


def snapshot_of(files: Iterable[tuple[str, Version, Version]]) -> Snapshot:
    """The snapshot of these paths, each with its form before and after. It has every new content, however large."""
    contents = ContentStore()
    changes = []
    for path, before, after in files:
        content = after.content
        if content is None and after.source:
            content = read_bytes(after.source)
        changes.append(Change(path, before.keep_in(contents), contents.keep_as(after.state, content)))
    return Snapshot(changes, [contents])


def versions_in(snapshot: Snapshot, change: Change) -> tuple[Version, Version]:
    """The file before the change and after it."""
    return Version(change.before, snapshot.content(change.before)), Version(
        change.after, snapshot.content(change.after)
    )


def spelling(tree: str, path: str) -> str:
    """`path` in the case that the tree has it in. That can differ only on a drive that ignores case."""
    found = tree
    for name in path.split("/"):
        # Only where another case leads somewhere is the folder worth listing.
        if os.path.lexists(f"{found}/{name.swapcase()}") and os.path.lexists(f"{found}/{name}"):
            names = os.listdir(found)
            if name not in names:
                name = next((other for other in names if other.casefold() == name.casefold()), name)
        found += f"/{name}"
    return found[len(tree) + 1 :]


def has_real_folders(tree: str, path: str) -> bool:
    """Whether all that is on the way to `path` is folders, and none of it a link."""
    return all(is_folder(f"{tree}/{parent}") for parent in parents(path))


def look_at(tree: str, path: str) -> os.stat_result | None:
    """The metadata of the file at `path`. There is none if a folder stands there, or a link on the way."""
    if not has_real_folders(tree, path):
        return None
    try:
        info = os.lstat(f"{tree}/{path}")
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(info.st_mode):
        return None
    return info


def look_at_exactly(tree: str, path: str) -> os.stat_result | None:
    """`look_at`, for which a name in another case is another file's on every drive."""
    info = look_at(tree, path)
    if info is None or spelling(tree, path) != path:
        return None
    return info


def read_version(tree: str, path: str) -> Version:
    """The file as it is now, with its digest however large it is."""
    info = look_at_exactly(tree, path)
    if info is None:
        return Version(None)
    source = f"{tree}/{path}"
    state, content = read_state(source, sign(info), info.st_size)
    return Version(state, content, source)


def merge(base: Version, ours: Version, theirs: Version) -> Version | None:
    """The merged file, which is `ours` itself if that already has the change. None is a conflict."""
    if theirs.fingerprint in (base.fingerprint, ours.fingerprint):
        return ours
    if ours.fingerprint == base.fingerprint:
        return theirs
    base, theirs = _with_line_endings_of(ours, base, theirs)
    if theirs.state is None and ours.fingerprint == base.fingerprint:
        return theirs
    if base.state is None or ours.state is None or theirs.state is None:
        return None
    if not {base.state.mode, ours.state.mode, theirs.state.mode} <= _REGULAR_MODES:
        return None
    mode = ours.state.mode
    if mode == base.state.mode:
        mode = theirs.state.mode
    if theirs.state.digest in (base.state.digest, ours.state.digest):
        merged = Version(ours.state.copy(mode=mode), ours.content, ours.source)
    elif ours.state.digest == base.state.digest:
        merged = Version(theirs.state.copy(mode=mode), theirs.content, theirs.source)
    else:
        text, is_clean = _merge_text(ours, base, theirs)
        if text is None or not is_clean:
            return None
        merged = Version(state_of(mode, text), text)
    if merged.fingerprint == ours.fingerprint:
        return ours
    return merged


def with_markers(base: Version, ours: Version, theirs: Version) -> Version | None:
    """A conflict as a file with git's markers, in which a missing side is empty. None unless all sides are text."""
    base, theirs = _with_line_endings_of(ours, base, theirs)
    modes = [version.state.mode for version in (ours, theirs, base) if version.state]
    if not _REGULAR_MODES.issuperset(modes):
        return None
    text, is_clean = _merge_text(ours, base, theirs)
    if text is None or is_clean:
        return None
    mode = modes[0]
    if base.state and theirs.state and mode == base.state.mode:
        mode = theirs.state.mode
    return Version(state_of(mode, text), text)


def _with_line_endings_of(ours: Version, base: Version, theirs: Version) -> tuple[Version, Version]:
    """`base` and `theirs` with the user's line endings, which a fresh checkout of the same commit may not have."""
    wanted = _line_ending(ours)
    found = _line_ending(base)
    if wanted is None or found is None or wanted == found:
        return base, theirs
    if theirs.state and _line_ending(theirs) is None:
        return base, theirs
    return _converted(base, wanted), _converted(theirs, wanted)


def _converted(version: Version, line_ending: bytes) -> Version:
    if version.state is None or version.content is None:
        return version
    text = with_crlf(version.content).replace(b"\r\n", line_ending)
    return Version(state_of(version.state.mode, text), text)


def _line_ending(version: Version) -> bytes | None:
    """The line ending of a text, if it has just one kind."""
    text = version.content
    if not text or b"\0" in text or b"\n" not in text:
        return None
    if b"\r\n" not in text:
        return b"\n"
    if text.count(b"\r\n") == text.count(b"\n"):
        return b"\r\n"
    return None


def _merge_text(ours: Version, base: Version, theirs: Version) -> tuple[bytes | None, bool]:
    """The merged text, if all three are text, and whether it is free of conflicts."""
    # Git labels its markers with the files' names.
    sides = {"yours": ours, "base": base, "task": theirs}
    with temporary_folder() as folder:
        for name, version in sides.items():
            text = version.content or b""
            is_unread = version.state is not None and version.content is None
            if is_unread or b"\0" in text[:_BINARY_TEST_BYTES]:
                return None, False
            write_file(f"{folder}/{name}", text)
        with GitProcess(folder, "merge-file", "-p", "-q", *sides, env=private_environment(os.devnull)) as job:
            # The exit code is the number of conflicts, up to 127.
            return job.finish(ok=range(128)), job.exit_code == 0
