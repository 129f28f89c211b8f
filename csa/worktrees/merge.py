"""Three-way merging of one file: `base` is where a change started, `theirs` its result and `ours` the target."""

import os
import stat

from csa.changes.blobs import with_crlf
from csa.changes.content_store import ContentStore
from csa.changes.file_state import EXECUTABLE, FILE, FileState, fingerprint, read_state, state_of
from csa.changes.walk import sign
from csa.git.private_dir import private_environment
from csa.git.run import GitProcess
from csa.system.files import is_folder, parents, write_file
from csa.system.temporary import temporary_folder

# Git takes a file with a NUL this early for binary, and will not merge it.
_BINARY_TEST_BYTES = 8000


class Version:
    """A file or its absence. `content` is None for a large or secret one, which can still be copied from `source`."""

    def __init__(self, state: FileState | None, content: bytes | None = None, source: str | None = None) -> None:
        self.state = state
        self.content = content
        self.source = source
        self.fingerprint = fingerprint(state)

    def keep_in(self, contents: ContentStore) -> FileState | None:
        return self.state and self.state.copy(offset=None if self.content is None else contents.append(self.content))


def saved_version(state: FileState | None, contents: ContentStore) -> Version:
    return Version(state, contents.find(state) if state else None)


def look_at(tree: str, path: str) -> os.stat_result | None:
    """The file at `path`. There is none if a folder stands there, or a link on the way."""
    if not all(is_folder(f"{tree}/{parent}") for parent in parents(path)):
        return None
    try:
        info = os.lstat(f"{tree}/{path}")
    except FileNotFoundError:
        return None
    return None if stat.S_ISDIR(info.st_mode) else info


def read_version(tree: str, path: str) -> Version:
    if (info := look_at(tree, path)) is None:
        return Version(None)
    return Version(*read_state(f"{tree}/{path}", sign(info), info.st_size), f"{tree}/{path}")


def merge(base: Version, ours: Version, theirs: Version) -> Version | None:
    """The merged file, which is `ours` itself if that already has the change. None is a conflict."""
    if theirs.fingerprint in (base.fingerprint, ours.fingerprint):
        return ours
    if ours.fingerprint == base.fingerprint:
        return theirs
    base, theirs = _with_line_endings_of(ours, base, theirs)
    if theirs.state is None:
        return theirs if ours.fingerprint == base.fingerprint else None
    if not (base.state and ours.state) or not {base.state.mode, ours.state.mode, theirs.state.mode} <= {
        FILE,
        EXECUTABLE,
    }:
        return None
    mode = theirs.state.mode if ours.state.mode == base.state.mode else ours.state.mode
    if theirs.state.digest in (base.state.digest, ours.state.digest):
        merged = Version(ours.state.copy(mode=mode), ours.content, ours.source)
    elif ours.state.digest == base.state.digest:
        merged = Version(theirs.state.copy(mode=mode), theirs.content, theirs.source)
    else:
        text, is_clean = _merge_text(ours, base, theirs)
        if text is None or not is_clean:
            return None
        merged = Version(state_of(mode, text), text)
    return ours if merged.fingerprint == ours.fingerprint else merged


def with_markers(base: Version, ours: Version, theirs: Version) -> Version | None:
    """A conflict as a file with git's markers, in which a missing side is empty. None unless all sides are text."""
    base, theirs = _with_line_endings_of(ours, base, theirs)
    modes = [version.state.mode for version in (ours, theirs, base) if version.state]
    if not set(modes) <= {FILE, EXECUTABLE}:
        return None
    text, is_clean = _merge_text(ours, base, theirs)
    if text is None or is_clean:
        return None
    mode = modes[0]
    if base.state and theirs.state and mode == base.state.mode:
        mode = theirs.state.mode
    return Version(state_of(mode, text), text)


def _with_line_endings_of(ours: Version, base: Version, theirs: Version) -> tuple[Version, Version]:
    """A fresh checkout can have other line endings than the user's copy of the same commit."""
    wanted, found = _line_ending(ours), _line_ending(base)
    if not wanted or not found or wanted == found or (theirs.state and _line_ending(theirs) is None):
        return base, theirs

    def convert(version: Version) -> Version:
        if not version.state or version.content is None:
            return version
        text = with_crlf(version.content).replace(b"\r\n", wanted)
        return Version(state_of(version.state.mode, text), text)

    return convert(base), convert(theirs)


def _line_ending(version: Version) -> bytes | None:
    """The one line ending of a text."""
    text = version.content
    if not text or b"\0" in text or b"\n" not in text:
        return None
    return {0: b"\n", text.count(b"\n"): b"\r\n"}.get(text.count(b"\r\n"))


def _merge_text(ours: Version, base: Version, theirs: Version) -> tuple[bytes | None, bool]:
    """The merged text, if all three are text, and whether it is free of conflicts."""
    with temporary_folder() as folder:
        for name, version in (("yours", ours), ("base", base), ("task", theirs)):
            text = version.content if version.state else b""
            if text is None or b"\0" in text[:_BINARY_TEST_BYTES]:
                return None, False
            write_file(f"{folder}/{name}", text)
        with GitProcess(
            folder, "merge-file", "-p", "-q", "yours", "base", "task", env=private_environment(os.devnull)
        ) as job:
            # The exit code is the number of conflicts, up to 127.
            return job.finish(ok=range(128)), job.exit_code == 0
