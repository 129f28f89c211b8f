"""Uncommitted work that a task overwrote, which lives on only in the task's patch."""

import os
from collections.abc import Iterable

from csa.repo.blobs import blob_id
from csa.repo.disk import read_regular
from csa.repo.patch import net_changes
from csa.repo.queries import ask


def overwritten_work(tree: str, attempt_folders: Iterable[str]) -> list[str]:
    """The files that had lines which are now neither in the tree nor in git."""
    lost = []
    for change, vault, _ in net_changes(attempt_folders)[0]:
        before = vault.find(change.before) if change.before else None
        if before and (missing := _lines(before) - _lines(read_regular(f"{tree}/{change.path}", follow=False))):
            lost.append((change.path, missing, _possible_ids(before)))
    asked = "".join(f"{blob}\n" for _, _, ids in lost for blob in ids).encode()
    answers = ask(tree, "cat-file", "--batch-check", stdin=asked).splitlines() if lost else []
    in_git = {answer.split()[0] for answer in answers if " blob " in answer}
    return [path for path, missing, ids in lost if not in_git & ids and missing - _committed_lines(tree, path)]


def _lines(content: bytes) -> set[bytes]:
    return {line.strip() for line in content.splitlines()} - {b""}


def _possible_ids(content: bytes) -> set[str]:
    forms = {content, content.replace(b"\r\n", b"\n")}
    return {blob_id(form, algorithm) for form in forms for algorithm in ("sha1", "sha256")}


def _committed_lines(tree: str, path: str) -> set[bytes]:
    return _lines(os.fsencode(ask(tree, "cat-file", "blob", f"HEAD:{path}", ok=(0, 128))))
