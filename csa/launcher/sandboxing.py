"""`--sandbox` as a part of an attempt."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress

from csa.changes.baseline import ScopeCheckError, load_baseline
from csa.git.queries import ask
from csa.git.run import GitError
from csa.launcher.context import LaunchContext
from csa.launcher.descendants import paused_below
from csa.launcher.gate_context import home_folder
from csa.launcher.salvage import GIT_COPY, LAYER, Salvage
from csa.permissions.credentials import credential_paths
from csa.providers.base import Confined
from csa.sandbox import hints, landlock, notices, proxy
from csa.sandbox.environment import is_credential
from csa.sandbox.git_copy import make_copy
from csa.sandbox.layer import WriteLayer
from csa.sandbox.lifecycle import Sandbox
from csa.sandbox.plan import Terms, find_protected
from csa.sandbox.spec import SandboxSpec
from csa.sandbox.step import SandboxStep, StepOwner
from csa.store.homes import state_homes
from csa.store.layout import ORIGIN
from csa.system.files import remove_tree
from csa.system.text import one_line, some
from csa.types.events import ToolFinished, WorkerEvent
from csa.types.notes import Note, note
from csa.types.task import Confinement, Phase, Place
from csa.worktrees.lifecycle import origin_commit

OUTPUT_READ = 16_000
MAX_REFUSALS = 10
MAX_HOSTS_LOGGED = 1000
NETWORK_LOG = "network.log"
# A variable that only these name is of no use to a command.
NOT_CODE = (":(exclude)*.md", ":(exclude)*.rst", ":(exclude).github")


class Sandboxing(StepOwner):
    """An attempt's sandbox, with its write layer, its copy of git, and the record of what it refused.

    `harmless_among` picks the paths that a command may change outside the scopes. `pins` is a folder on PATH.
    """

    def __init__(self, context: LaunchContext, pins: str, harmless_among: Callable[[set[str]], set[str]]) -> None:
        self._context = context
        self._attempt = context.task.attempt
        self._pins = pins
        self._harmless_among = harmless_among
        self._home = os.path.realpath(home_folder())
        self._sandbox = Sandbox(self._attempt.nonce)
        self._salvage = Salvage(context.folder, context.task)
        self._git = _GitCopies(context, self._sandbox.folder)
        self._protected: list[str] | None = None
        self._requests: set[tuple[str, str]] = set()
        # The refusals that a command's output has yet to tell, and all those of the latest step.
        self._untold: list[Note] = []
        self._in_step: list[Note] = []
        # Of the latest step, and of the latest one in which a command ran.
        self._setting: hints.Setting | None = None
        self._used_spec: SandboxSpec | None = None

    def __enter__(self) -> "Sandboxing":
        self._sandbox.__enter__()
        # Each step fills in the paths.
        self._attempt.confinement = Confinement(landlock.abi_version(), [], [], [], self._attempt.allow_network)
        self._context.brief.confines_signals = landlock.abi_version() >= landlock.SIGNAL_ABI
        self._context.brief.notices += notices.limits(self._attempt, has_git_copy=self._git.is_wanted)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._name_dropped_variables()
            self._salvage.keep_the_rest()
        finally:
            self._sandbox.__exit__()

    def step(self, *, trial: bool = False) -> AbstractContextManager[Confined]:
        """The way in for one run of the worker or of `--verify`. Leave it when none of their processes is alive.

        A `trial` runs on a tree that is thrown away, and leaves no trace in the attempt's sandbox or its record.
        """
        if trial:
            return self._trial_step()
        return self._own_step()

    def origin_changed(self) -> None:
        """Call between steps, when the task has caught up with the user's tree."""
        self._salvage.keep_stashes()
        self._git.forget_origin()
        self._protected = None

    def observe(self, event: WorkerEvent) -> None:
        if isinstance(event, ToolFinished):
            self.explain(event.output)

    def explain(self, output: str) -> str | None:
        """Names the flags that would have allowed what the step's commands were kept from, as far as is known."""
        if self._setting is not None and (refusal := hints.shown_by_output(output[-OUTPUT_READ:], self._setting)):
            self._refuse(refusal)
        self._untold = []
        return " ".join(refusal.text for refusal in self._in_step) or None

    @contextmanager
    def _own_step(self) -> Iterator[Confined]:
        context, attempt = self._context, self._attempt
        terms = self._terms()
        terms.scopes, terms.protect = attempt.scopes, attempt.protect
        terms.layer = f"{context.run_files.path}/{LAYER}"
        if self._protected is None:
            self._protected = find_protected(terms)
        terms.protected = self._protected
        self.join = context.view.join if context.view else None
        step = SandboxStep(self._sandbox, terms, context.loop, self)
        attempt.confinement = step.plan.confinement
        workdir = os.path.normpath(f"{terms.tree}/{context.task.subdir}")
        self._setting = hints.Setting(attempt.confinement, terms.tree, workdir, terms.users_path, attempt.protect)
        tree = context.window + (terms.bare_tree or terms.tree)
        self._layer = WriteLayer(f"{terms.layer}/upper", tree, attempt.scopes, attempt.protect, self._harmless_among)
        self._in_step = []
        try:
            with step:
                yield self._sandbox.confined
        finally:
            # A killed command has not been seen off.
            self._note_refusals(step)
            self._sort_layer(has_leftovers=False)
            for path, is_file in self._salvage.keep_from_home(self._sandbox.folder, self._home).items():
                self._refuse(hints.discarded_in_home(path, is_file=is_file))

    @contextmanager
    def _trial_step(self) -> Iterator[Confined]:
        context = self._context
        terms = self._terms()
        terms.scopes = ["."]
        if context.view is None:
            terms.tree = os.path.realpath(context.brief.tree)
        with ExitStack() as stack:
            sandbox = stack.enter_context(Sandbox(self._attempt.nonce, trial=True))
            stack.enter_context(SandboxStep(sandbox, terms, context.loop, _TrialOwner(context, self._git)))
            yield sandbox.confined

    def _terms(self) -> Terms:
        context, attempt = self._context, self._attempt
        terms = Terms(
            root=os.path.realpath(context.folder.root),
            tree=os.path.realpath(context.tree),
            home=self._home,
            allow_write=attempt.allow_write,
            allow_network=attempt.allow_network,
            ports=attempt.allow_port,
            domains=attempt.allow_domain,
            variables=attempt.allow_env,
            hidden=credential_paths(home_folder()),
            readable=[context.folder.review, f"{context.run_files.path}/browser", self._pins],
            tree_homes=[state_homes()],
            window=context.window,
        )
        if context.task.place is not Place.SHARED:
            terms.tree_homes.append(os.path.dirname(terms.tree))
        if context.view is not None and context.task.place is not Place.SHARED:
            terms.bare_tree = context.view.bare_tree
            terms.moved_git = context.view.common_git
            terms.users_path = context.view.source
            terms.lent = context.view.lent
            terms.environments = context.view.outside
        return terms

    def git_folder(self) -> str | None:
        if self._attempt.phase is Phase.WORK:
            return self._git.workers()
        return self._git.fresh()

    def fetched(self, host: str, outcome: str) -> None:
        if (host, outcome) not in self._requests and len(self._requests) < MAX_HOSTS_LOGGED:
            self._requests.add((host, outcome))
            self._context.run_files.append(NETWORK_LOG, f"{host} {outcome}\n".encode())
        if outcome in (proxy.NOT_NAMED, proxy.LOCAL):
            self._refuse(hints.refused_host(host, outcome))

    def command_ended(self, step: SandboxStep) -> str:
        self._used_spec = step.plan.spec
        self._context.brief.confines_signals |= step.init is not None
        self._note_refusals(step)
        lines = [f"csa: {refusal.text}" for refusal in self._untold]
        # The last command to end tidies up for all.
        if not step.has_commands and (discarded := self._sort_between_commands(step)):
            lines.append(f"csa discarded these writes, which are outside the scopes: {some(discarded, limit=10)}")
        self._untold = []
        return "".join(f"\n{one_line(line)}\n" for line in lines)

    def _sort_between_commands(self, step: SandboxStep) -> list[str]:
        if self._layer.is_empty:
            return []
        if step.init is None or not step.has_leftovers:
            return self._sort_layer(has_leftovers=False)
        # Otherwise a server could remove a file, or put a link in place of a folder, between a look and a move.
        with paused_below(step.init):
            return self._sort_layer(has_leftovers=True)

    def _sort_layer(self, *, has_leftovers: bool) -> list[str]:
        discarded = self._layer.discard_the_rest(self._salvage.next_batch())
        # A process that still runs may have its output open in the layer.
        self._layer.move_into_tree(only_scopes=has_leftovers or self._context.task.place is Place.SHARED)
        if discarded and self._setting is not None:
            self._salvage.name_discarded(discarded)
            self._refuse(hints.discarded_writes(discarded, self._setting))
        return discarded

    def _note_refusals(self, step: SandboxStep) -> None:
        for port in step.traffic.take_refused_ports():
            self._refuse(hints.refused_port(port))
        for host in step.traffic.take_names():
            is_named = proxy.is_named(host, self._attempt.allow_domain)
            self._refuse(hints.refused_host(host, proxy.ALLOWED if is_named else proxy.NOT_NAMED))
        for path in step.decoys.take_tried():
            self._refuse(hints.refused_socket(path))

    def _refuse(self, refusal: Note) -> None:
        for waiting in (self._untold, self._in_step):
            if refusal not in waiting and len(waiting) < MAX_REFUSALS:
                waiting.append(refusal)
        refused = self._attempt.refused
        # A flood of one kind must not crowd out the others.
        is_flood = sum(other.code == refusal.code for other in refused) >= MAX_REFUSALS // 2
        if refusal not in refused and not is_flood:
            refused.append(refusal)

    def _name_dropped_variables(self) -> None:
        spec = self._used_spec
        if spec is None:
            return
        dropped = [name for name, value in os.environ.items() if value and is_credential(name, spec)]
        if not dropped:
            return
        named = {name for name in dropped if name in (self._attempt.verify or "")}
        search = ("grep", "--untracked", "-I", "-h", "-o", "-w", "-F", "--no-color", "--no-line-number", "--no-column")
        patterns = os.fsencode("\n".join(dropped))
        with suppress(GitError, OSError):
            named.update(ask(self._context.tree, *search, "-f-", "--", *NOT_CODE, stdin=patterns, ok=(0, 1)).split())
        for name in sorted(named.intersection(dropped)):
            self._refuse(hints.refused_variable(name))


class _GitCopies:
    """The worker's copy lasts for the attempt. Every other step gets a fresh one, so no pass rests on the worker's."""

    def __init__(self, context: LaunchContext, sandbox_folder: str) -> None:
        self._context = context
        self._pristine = f"{sandbox_folder}/git-origin"
        self._fresh = f"{sandbox_folder}/git-fresh"
        self.is_wanted = context.task.place is Place.WORKTREE

    def workers(self) -> str | None:
        # Among the run records, so that a stash outlasts a crash of the machine.
        copy = f"{self._context.run_files.path}/{GIT_COPY}"
        if os.path.isdir(copy):
            return copy
        return self._copy_to(copy)

    def fresh(self) -> str | None:
        remove_tree(self._fresh)
        return self._copy_to(self._fresh)

    def forget_origin(self) -> None:
        remove_tree(self._pristine)

    def _copy_to(self, copy: str) -> str | None:
        if not self.is_wanted:
            return None
        try:
            if not os.path.isdir(self._pristine):
                self._make_pristine()
            shutil.copytree(self._pristine, copy)
        except (GitError, ScopeCheckError) as error:
            self.forget_origin()
            self._context.warn(note("no_git_copy", "Git was read-only in the sandbox: {error}", error=str(error)))
            return None
        return copy

    def _make_pristine(self) -> None:
        context = self._context
        commit = origin_commit(context.folder.path)
        if commit is None:
            raise GitError("the commit that the task started from is no longer known")
        common_inside = None
        if context.view is not None and context.view.source is not None:
            common_inside = context.view.common_git
        with closing(load_baseline(context.tree, context.folder.path, name=ORIGIN)) as origin:
            make_copy(self._pristine, origin, commit, context.task.branch, common_inside)


class _TrialOwner(StepOwner):
    def __init__(self, context: LaunchContext, git: _GitCopies) -> None:
        self.join = context.view.join if context.view else None
        self._git = git

    def git_folder(self) -> str | None:
        return self._git.fresh()
