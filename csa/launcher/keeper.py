"""The task's work as a value: fixed when the worker stops, and kept so whatever runs in its tree afterwards.

What a command writes beside the work is a *leftover*. It stays until the next program starts, so that the last
`--verify` can leave a report, and is then moved into the attempt's folder. In the user's own tree it is only noted.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from csa.changes.baseline import Baseline, examining
from csa.changes.compare import Comparison, differences
from csa.changes.file_state import OTHER, fingerprint
from csa.changes.restore import lay
from csa.changes.snapshot import Snapshot
from csa.git.queries import resolve_commit
from csa.store.layout import APPLIED, VERIFY_STEPS, TaskFolder
from csa.store.records import load_leftovers
from csa.system.files import all_parents, json_bytes, read_json, remove_tree, write_atomically
from csa.system.text import some
from csa.types.notes import note
from csa.types.task import Place, Task
from csa.worktrees.applied import load_applied
from csa.worktrees.catch_up import Merged, move_head, still_marked
from csa.worktrees.checkpoint import COMMAND, NEW_ORIGIN, SETUP_CHANGES, WORK, Checkpoint, standing_checkpoint
from csa.worktrees.lifecycle import origin_commit, record_origin, record_origin_commit
from csa.worktrees.work import Work, load_origin, look_at_worktree, stored_work, work_in

# In an attempt's folder: what csa took out of the worktree.
SET_ASIDE = "set-aside"
PUT_BACK = "work_put_back"


class WorkKeeper:
    """Keeps the work of one attempt. `base` is a worktree's origin, and for another tree the attempt's baseline."""

    def __init__(self, folder: TaskFolder, task: Task, base: Baseline) -> None:
        self.base = base
        self.work = Work(Snapshot(), base.tree)
        # The work as the attempt found it.
        self.at_start = Snapshot()
        # The files that have been written since the base, whether or not they now differ from it.
        self.touched: set[str] = set()
        # The identity of each leftover, by path.
        self.leftovers: dict[str, str] = {}
        self._folder = folder
        self._task = task
        self._is_worktree = task.place is Place.WORKTREE
        # The work and the leftovers together, at the latest look.
        self.found = Snapshot()
        # Whether nothing has run since the checkout, so that every file is newer than any build.
        self.is_fresh = False
        self._bare_folders: list[str] = []
        self._replaced: set[str] = set()
        if self._is_worktree:
            self.leftovers = load_leftovers(folder)

    def take_over(self) -> None:
        """Starts from the work that earlier attempts have left in a worktree, and any that was done by hand since."""
        self.recover()
        self.sweep()
        self.at_start = self.work
        # The verb that began this attempt may be the one that found the last launcher dead, and shows only this record.
        for earlier in self._task.attempts[-2:-1]:
            for warning in earlier.warning_notes if earlier.launcher_lost else ():
                if warning.code == PUT_BACK:
                    self._task.attempt.warn(warning)

    def recover(self) -> None:
        """Finds the work in a worktree that no launcher has been keeping."""
        checkpoint = standing_checkpoint(self._folder.path)
        if checkpoint is not None:
            self.go_back(checkpoint)
            self.sweep()
            self._name_what_was_replaced()
        else:
            self.work = stored_work(self._folder, self._task)
            self.fix()

    def fix(self, comparison: Comparison | None = None) -> None:
        """Takes what the tree holds now for the work. `comparison` saves a look, for a caller that has had one."""
        self._take(comparison or self._look())

    def has_changed(self) -> bool:
        """Whether the tree is other than it was at the latest look."""
        return self._look().changes.digest != self.found.digest

    def still_marked(self) -> list[str]:
        """The files that hold the markers of a conflict from catching up."""
        return still_marked(self.work, self._task.conflicts)

    def sweep(self) -> None:
        """Puts the origin's files back in place of the leftovers. Call it before a program starts."""
        if not self._is_worktree or not self.leftovers:
            return
        # Held, so that a file that is half put back is never taken for work.
        with self.holding(COMMAND):
            leftovers = self.found.only(self._standing_leftovers())
            stand_ins = self._stand_ins(leftovers)
            self._restore(self.found.without(leftovers.paths).then(stand_ins))
            comparison = self._look()
            self._note_leftovers(comparison.changes.only(stand_ins.paths))
            self._take(comparison)

    def remove_empty_folders(self) -> list[str]:
        """Removes those that an apply would not leave, so that no pass rests on one. Returns the ones that were new."""
        if not self._is_worktree:
            return []
        tree, source = self.base.tree, self._folder.source(self._task)
        emptied = all_parents(change.path for change in self.work.files if change.after is None)
        filled = all_parents(change.path for change in self.work.files if change.after is not None)
        new = set()
        # Nothing tells the folders that `--setup` made from the worker's.
        if self._task.setup_done is None:
            new = {name for name in self._bare_folders if not os.path.isdir(f"{source}/{name}")} - filled
        with examining("read the ignore rules"):
            new -= set(map(os.path.dirname, self.base.ignored_among(f"{name}/file" for name in new)))
        removed = []
        for name in sorted(new | emptied.intersection(self._bare_folders), reverse=True):
            with suppress(OSError):
                os.rmdir(f"{tree}/{name}")
                removed.append(name)
        return sorted(new.intersection(removed))

    @contextmanager
    def holding(self, kind: str) -> Iterator[Checkpoint]:
        """Writes the work down. If the block raises, the checkpoint stays, and so does its claim to be the work."""
        checkpoint = self.checkpoint(kind)
        yield checkpoint
        checkpoint.drop()

    def checkpoint(self, kind: str) -> Checkpoint:
        checkpoint = Checkpoint(self._folder.path, kind)
        if self._is_worktree:
            checkpoint.save(self.work, self.base.tree)
        return checkpoint

    def settle(self, checkpoint: Checkpoint, *, may_rewrite: bool) -> list[str]:
        """After a command: restores the work, and returns the paths in which the command removed or took it back.

        With `may_rewrite`, a command that did neither may have rewritten the work's files, as a formatter does.
        """
        comparison = self._look()
        found, work = comparison.changes, self.work
        taken = []
        for change in work.files:
            now = found.get(change.path)
            if now is None or (now.after is None) != (change.after is None):
                taken.append(change.path)
        self._note_leftovers(found.without([*work.paths, ".git"]))
        if (taken or not may_rewrite) and found.only(work.paths).digest != work.digest:
            self.found = found
            self._restore(found.without(work.paths).then(work), checkpoint)
            comparison = self._look()
            if not self._is_worktree:
                self._name_what_was_replaced()
        self._take(comparison)
        return taken

    def go_back(self, checkpoint: Checkpoint, work: Snapshot | None = None) -> None:
        """Makes the worktree hold the checkpoint's work again. `work` is that, from a launcher's own memory."""
        with examining("restore the work"):
            self.work = Work(checkpoint.work() if work is None else work, self.base.tree)
            if checkpoint.kind == NEW_ORIGIN:
                later = origin_commit(self._folder.path)
                checkpoint.put_origin_back()
                move_head(self.base.tree, later, origin_commit(self._folder.path))
                self._load_base()
            self.settle(checkpoint, may_rewrite=False)
            if checkpoint.kind == NEW_ORIGIN:
                self.sweep()
            Checkpoint(self._folder.path, COMMAND).drop()
            checkpoint.drop()

    def merged_with(self, users: Snapshot) -> Merged:
        with examining("merge the work"):
            return Merged(self.work, users, load_applied(self._folder.path))

    def catch_up(self, checkpoint: Checkpoint, users: Snapshot, head: str | None, merged: Merged) -> None:
        """Makes the user's files, at the commit `head`, the origin, with the merged work on top."""
        tree, folder = self.base.tree, self._folder.path
        with examining("catch up with your tree"):
            for path in filter(lambda path: os.path.lexists(f"{tree}/{path}"), merged.unmarked):
                os.makedirs(os.path.dirname(f"{self.aside}/{path}"), exist_ok=True)
                shutil.copy(f"{tree}/{path}", f"{self.aside}/{path}", follow_symlinks=False)
            self.at_start = Snapshot()
            lay(tree, users.since(self.work), [self._folder.source(self._task)])
            base = origin_commit(folder)
            if head != base and resolve_commit(tree, "HEAD") == base:
                # Written first, so that going back knows which commit to leave.
                record_origin_commit(folder, head)
                if not move_head(tree, base, head):
                    record_origin_commit(folder, base)
            remove_tree(f"{folder}/{APPLIED}")
            self._begin_anew(merged.work, checkpoint)

    def add_leftovers_to_origin(self, checkpoint: Checkpoint) -> None:
        """For what `--setup` has written, which the task needs and which is not its work."""
        path = f"{self._folder.path}/{SETUP_CHANGES}"
        earlier = read_json(path)
        before = {change.path: fingerprint(change.before) for change in self.found.only(self.leftovers).files}
        if isinstance(earlier, dict):
            before.update(earlier)
        with examining("record the origin"):
            write_atomically(path, json_bytes(before))
            lay(self.base.tree, Snapshot().since(self.work), [self._folder.source(self._task)])
            self._note_leftovers(Snapshot())
            self._begin_anew(self.work, checkpoint)

    @property
    def aside(self) -> str:
        attempt = self._task.attempt
        return f"{self._folder.attempt(attempt.number)}/{SET_ASIDE}/{attempt.round}"

    def _begin_anew(self, work: Snapshot, checkpoint: Checkpoint) -> None:
        """Takes the tree as it is for the origin, and lays the work on it."""
        record_origin(self.base.tree, self._folder.path)
        self._load_base()
        lay(self.base.tree, work, [checkpoint.spare])
        self.work = Work(work, self.base.tree)
        self.fix()

    def _load_base(self) -> None:
        lent = self.base.lent
        self.base = load_origin(self._folder)
        self.base.lent = lent

    def _look(self) -> Comparison:
        if self._is_worktree:
            return look_at_worktree(self.base, self._folder, self._task, self.work)
        attempt = self._task.attempt
        with examining("examine the tree"):
            return Comparison(self.base, attempt.byproducts, self.work.paths, attempt.borrow, attempt.written)

    def _take(self, comparison: Comparison) -> None:
        self.found = comparison.changes
        self.touched, self.is_fresh = comparison.touched, False
        self._bare_folders = comparison.bare_folders
        self.work = work_in(comparison, self.leftovers)
        if self._is_worktree:
            self.work.save(f"{self._folder.path}/{WORK}")

    def _restore(self, wanted: Snapshot, checkpoint: Checkpoint | None = None) -> None:
        spares = [self._folder.source(self._task)]
        if checkpoint is not None:
            spares.insert(0, checkpoint.spare)
        changes = wanted.since(self.found)
        # Such as a nested repository, which is no file that could be written.
        special = [change.path for change in changes.files if change.after and change.after.mode == OTHER]
        with examining("restore the work"):
            lay(self.base.tree, changes.without(special), spares, self.aside)
        self._replaced.update(change.path for change in changes.files if change.before)
        self.found = wanted

    def _name_what_was_replaced(self) -> None:
        """For where a person, and not only a command, may have written since the work was fixed."""
        if self._replaced:
            text = "csa put the work back as it was fixed. What {names} held by then is in {folder}."
            self._task.attempt.warn(note(PUT_BACK, text, names=some(sorted(self._replaced)), folder=self.aside))
            self._replaced.clear()

    def _stand_ins(self, leftovers: Snapshot) -> Snapshot:
        """The user's later versions, for origin's files that were too large to keep. They stay leftovers."""
        unkept = [change.path for change in leftovers.files if change.before and not change.is_copied]
        with examining("examine your tree"):
            return differences(self.base, self._folder.source(self._task), unkept)

    def _standing_leftovers(self) -> list[str]:
        return [path for path, identity in self.found.identities.items() if self.leftovers.get(path) == identity]

    def _note_leftovers(self, changes: Snapshot) -> None:
        if changes.identities == self.leftovers:
            return
        self.leftovers = changes.identities
        path = self._folder.leftovers
        if not self._is_worktree:
            path = f"{self._folder.attempt(self._task.attempt.number)}/{VERIFY_STEPS}"
        write_atomically(path, json_bytes(self.leftovers))
