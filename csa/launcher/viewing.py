"""An attempt's views: what each one lends, and what the caller should know of that."""

import os
from collections.abc import Iterator

from csa.borrowing.lending import Lender, stale_extensions
from csa.borrowing.links import LinkFinder, mentioned_paths
from csa.borrowing.mounts import Loan
from csa.borrowing.outside import adopt_old_layers, outside_environments, redirected_installs, stores_for
from csa.borrowing.plan import commands_of
from csa.borrowing.view import NoView, View, plain_blueprint
from csa.changes.baseline import LENT, Lent
from csa.changes.byproducts import byproduct_test
from csa.changes.walk import Walker
from csa.launcher.context import LaunchContext
from csa.launcher.forbidden import forbidden_test, may_forbid
from csa.launcher.keeper import WorkKeeper
from csa.system.files import json_bytes, write_atomically
from csa.system.text import some
from csa.types.notes import call, note
from csa.types.options import Mode
from csa.types.task import Place


class Views:
    """Opens the view for each step of an attempt whose tree borrows, or has trials or other trees to hide."""

    def __init__(self, context: LaunchContext) -> None:
        self._context = context
        self._attempt = context.task.attempt
        self._lender: Lender | None = None
        self._loan: Loan | None = None
        self._outside: list[str] = []
        if self._attempt.environment.how == "borrowed":
            adopt_old_layers(context.folder, context.task)
            is_forbidden = None
            if may_forbid(context.brief, context.provider):
                is_forbidden = forbidden_test(context.brief, context.provider)
            self._lender = Lender(is_forbidden, self._attempt.borrow)

    def lend(self, keeper: WorkKeeper | None) -> None:
        """Looks at what the user's tree has to lend now."""
        if self._lender is None:
            return
        folder, task, is_first = self._context.folder, self._context.task, self._loan is None
        if self._attempt.mode is Mode.REVIEW and not task.runs_commands:
            self._loan = Loan()
            return
        loan = self._loan = self._lender.loan(folder.root, keeper.base.is_tracked if keeper else lambda path: False)
        linked = {os.path.realpath(f"{folder.root}/{name}") for name in loan.folders}
        if is_first:
            mentioned = mentioned_paths(commands_of(task), folder.callers_folder(task))
            self._outside = outside_environments(folder.root, loan.folders, mentioned)
        self._attempt.environment.folders = loan.folders + [path for path in self._outside if path not in linked]
        if is_first:
            self._warn_of_copies()
        if keeper is not None:
            self._remember(keeper.base.lent, loan)

    def open(self, *, is_trial: bool) -> View:
        context = self._context
        plan = plain_blueprint(context.folder.root, context.tree, self._attempt.nonce)
        plan.loan, plan.is_trial = self._loan, is_trial
        plan.outside = self._outside
        submodules = [f"{plan.common_git}/{name}" for name in (self._loan or Loan()).submodule_git_folders()]
        plan.stores = stores_for(context.folder, [*self._outside, *submodules])
        plan.starts_at_own_path = context.brief.tree == context.tree
        if self._loan is not None and plan.starts_at_own_path:
            plan.replaced = redirected_installs(plan.source, plan.tree, self._attempt.environment.folders)
        if self._loan is not None and self._attempt.has_worker:
            plan.binds = {shown_at: real for real, shown_at in context.provider.session_binds(context.brief)}
        try:
            return View(plan)
        except NoView as obstacle:
            raise OSError(f"the task's view cannot be made, because {obstacle}") from None

    def _remember(self, lent: Lent, loan: Loan) -> None:
        """Stored before anything runs, so that every later reader knows these paths for no work."""
        paths, folders = sorted({*lent.paths, *loan.paths}), sorted({*lent.folders, *loan.folders})
        if (paths, folders) != (lent.paths, lent.folders):
            lent.paths, lent.folders = paths, folders
            write_atomically(f"{self._context.folder.path}/{LENT}", json_bytes(lent.to_json()))

    def changed_by_user(self, keeper: WorkKeeper) -> Iterator[str]:
        """The task's files whose like the user has written since the task began, and may have built from."""
        folder = self._context.folder
        if self._lender is None or self._context.task.place is not Place.WORKTREE:
            return
        yield from self._lender.uncommitted
        began = self._context.task.attempts[0].started_at
        top = os.open(folder.root, os.O_PATH)
        try:
            for path in keeper.base.clean:
                try:
                    if os.lstat(path, dir_fd=top).st_ctime < began:
                        continue
                except OSError:
                    pass
                yield path
        finally:
            os.close(top)

    def changed_folders(self, keeper: WorkKeeper) -> list[str]:
        """The installed packages and submodules of which the task has changed more than caches."""
        context, is_cache = self._context, byproduct_test(self._attempt.byproducts)
        changed = []
        for name in self._attempt.environment.folders:
            upper = f"{context.tree}/{name}"
            if (real := os.path.realpath(os.path.join(context.folder.root, name))) in self._outside:
                upper = f"{stores_for(context.folder, [real])[real]}/upper"
            if os.path.isdir(upper):
                paths = [f"{name}/{path}" for path in Walker(upper).list_files()]
            elif os.path.lexists(upper):
                paths = [name]
            else:
                continue
            if not all(is_cache(path) or path in keeper.base.signatures for path in paths):
                changed.append(name)
        return changed

    def warn_at_end(self, keeper: WorkKeeper) -> None:
        if self._loan is None:
            return
        if changed := self.changed_folders(keeper):
            text = (
                "The task changed its own layer of {names}. Its commands and --verify saw that, but {0} leaves yours "
                "as they are."
            )
            self._attempt.warn(note("dependencies_changed", text, call("apply"), names=some(changed)))
        if self._attempt.verify and (stale := stale_extensions(self._loan, self._context.tree, keeper.work)):
            text = (
                "The built {names} is older than its source, which the task changed, so no test ran that change. "
                "Build it in the verify command."
            )
            self._attempt.warn(note("stale_extension", text, names=some(stale)))

    def left_out(self) -> list[str]:
        """The secrets that the task lacks. `.worktreeinclude` brings a copy into its own tree."""
        paths = self._loan.left_out if self._loan else []
        return [path for path in paths if not os.path.lexists(f"{self._context.tree}/{path}")]

    def _warn_of_copies(self) -> None:
        root, folders = self._context.folder.root, self._attempt.environment.folders
        finder = LinkFinder(root, folders)
        for name in folders:
            if copies := list(finder.installed_copies(os.path.join(root, name))):
                text = (
                    "{folder} holds an installed copy of {names}, so tests that import it do not see the task's "
                    "changes. Install it with `pip install -e .`."
                )
                self._attempt.warn(note("installed_copy", text, folder=name, names=some(copies)))
