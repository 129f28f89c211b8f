"""The seam between the launcher and an agent CLI."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

from csa.errors import CapabilityUnsupportedError
from csa.scope import RUNS_FOLDER, contains, rebase
from csa.system.jsonlines import JsonLines, Oversized
from csa.system.text import clip
from csa.types.events import Fault, Misread, Restarted, WorkerEvent
from csa.types.notes import Note
from csa.types.options import Mode, Options
from csa.types.permission import PermissionRequest, PolicyResult, Rule
from csa.types.record import Record
from csa.types.status import Reason

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = dict[str, Any]
else:
    Message = dict

# The allowance for work that a CLI announces, but whose progress and length it does not tell.
UNSEEN_WORK_SECONDS = 600.0
# The least that a CLI gets to start up in, however short the idle limit is.
START_UP_SECONDS = 30.0

# csa's own line in a saved stream, between two runs of the worker's program.
RESTART_MARK = b'\n{"type":"csa.restart"}\n'
_RESTART = {"type": "csa.restart"}


class Capabilities(Record):
    """What a provider can honour. docs/providers.md says what each gives."""

    # `native`, `emulated` or `none`.
    permission_callback: str
    rewrites_input: bool = False
    steering: bool = False
    reports_cost: bool = False
    counts_turns: bool = False
    enforces_caps: bool = False
    effort: bool = False
    browser: bool = False
    sandbox: bool = False
    inherit_settings: bool = False


class Brief(Record):
    """All that an adapter is told of an attempt."""

    options: Options
    schema: dict[str, object] | None
    # The session to resume, if any.
    session_id: str | None
    # The user's tree, which the task was started from.
    source: str
    # Where the worker finds its tree. In a view that may be `source`, though the task has a tree of its own.
    tree: str
    workdir: str
    task_folder: str
    attempt_folder: str
    # In a view, the tree is at two paths: the user's and the task's own. This is the one that `tree` is not.
    alias: str | None = None
    # The task's tree on disk, where that is not `tree`. An adapter runs outside the view, and has to read it there.
    files: str | None = None
    # For the worker's commands and never for the agent itself, because PATH may lead to files that a worker can write.
    shell_variables: dict[str, str] = {}
    # A private folder outside the tree, which the worker may read and write.
    scratch: str | None = None
    # Whether the sandbox keeps a command's signals to the processes that the commands started.
    confines_signals: bool = False
    # Further sentences for the worker's instructions.
    notices: list[str] = []

    @property
    def has_own_git(self) -> bool:
        """Whether the worker's git is on a private copy, as it is for a sandboxed writer in a tree of its own."""
        has_own_tree = self.alias is not None or self.tree != self.source
        return self.options.sandbox and self.options.mode is Mode.WRITE and has_own_tree

    def on_disk(self, path: str) -> str:
        """Where a path of the worker's is outside the view."""
        if self.files is None or contains(self.files, path) or contains(f"{self.source}/{RUNS_FOLDER}", path):
            return path
        return rebase(path, self.source, self.files)

    def as_shown(self, path: str) -> str:
        """The worker's path for one on disk."""
        return rebase(path, self.files or self.tree, self.tree)

    def places(self, path: str) -> list[str]:
        """Where what the worker finds at a path of `tree` may be. A view shows the user's ignored files too."""
        if self.alias is None:
            return [self.on_disk(path)]
        return [self.on_disk(path), rebase(path, self.tree, self.source)]

    def at_own_path(self) -> "Brief":
        """The same brief for an agent that starts at the task's own path, and not at the user's."""
        if self.files is None or self.files == self.tree:
            return self
        return self.copy(tree=self.files, workdir=self.on_disk(self.workdir), alias=self.tree, files=None)


class Confined(Record):
    """The way into the sandbox."""

    # Runs its one argument in `shell`, confined.
    program: str
    shell: str
    # A folder that a confined command can write.
    temp: str
    # With these variables, `program` confines nothing.
    exempt: dict[str, str]


class Launch(Record):
    """How to start the worker's process."""

    argv: list[str]
    environment: dict[str, str]
    # If it is not the brief's working directory.
    cwd: str | None = None


def launch_at_own_path(brief: Brief, argv: list[str], environment: dict[str, str]) -> Launch:
    """For an agent that ties a session to the folder that it began in. Its commands have to change to `workdir`.

    Outside the view, a session that began at the user's path would go on in the user's real tree.
    """
    cwd = brief.at_own_path().workdir
    return Launch(argv, {**environment, "PWD": cwd}, cwd)


class Login(Record):
    ok: bool
    detail: str


class Dialogue(ABC):
    """One attempt's conversation, as JSON lines over the worker's stdin and stdout. It never waits for either.

    Replies go to `outbox`. A saved stream is decoded by a dialogue that was never launched, whose outbox is ignored.
    """

    # The starts of the names of the messages that the conversation cannot go on without.
    vital_messages: tuple[str, ...] = ()

    def __init__(self, brief: Brief) -> None:
        self.brief = brief
        self.outbox: list[Message] = []
        # What `launch` has to say for the record.
        self.warnings: list[Note] = []
        self._lines = JsonLines()

    def feed(self, chunk: bytes) -> Iterator[WorkerEvent]:
        for item in self._lines.feed(chunk):
            if item == _RESTART:
                yield Restarted()
                continue
            try:
                if isinstance(item, Oversized):
                    yield from self.receive_oversized(item.head)
                else:
                    yield from self.receive(item)
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                yield from self._misread(item, error)

    def _misread(self, message: Message | Oversized, error: Exception) -> Iterator[WorkerEvent]:
        """The events for a message of a shape that nobody knows. It says nothing, least of all that all went well."""
        import traceback  # Slow to load, and seldom needed.

        if isinstance(message, Oversized):
            message = {"type": "oversized"}
        kind = clip(str(message.get("type") or message.get("method") or message.get("id")), 60)
        cause = clip(f"{type(error).__name__}: {error}", 200)
        text = f"csa could not read the worker's `{kind}` message ({cause})."
        yield Misread(text, "".join(traceback.format_exception(error)))
        if kind.startswith(self.vital_messages):
            yield Fault(Reason.WORKER_ERROR, text)

    def worth_saving(self, chunk: bytes) -> bytes:
        """The part of the worker's output that goes into stream.jsonl."""
        return chunk

    def errors_worth_saving(self, chunk: bytes) -> bytes:
        """The part of its stderr that goes into stderr.log. What is left out is a sign of life."""
        return chunk

    def skill_folders(self) -> list[str]:
        """Where the user keeps the skills that the CLI offers, whose files the worker may read."""
        return []

    @abstractmethod
    def launch(self, program: str, environment: dict[str, str], confined: Confined | None) -> Launch:
        """Writes any files that the worker needs, and queues the handshake that ends in `Ready`."""

    @abstractmethod
    def receive(self, message: Message) -> Iterator[WorkerEvent]:
        """The events that one message of the worker's stands for."""

    def receive_oversized(self, head: str) -> Iterator[WorkerEvent]:
        """The same for a message that is too long to decode, of which `head` is the start."""
        return iter(())

    @abstractmethod
    def say(self, text: str) -> None:
        """Sends the prompt, and later any steering message."""

    @abstractmethod
    def allow(self, call_id: str, updated_input: Mapping[str, object] | None) -> None: ...

    @abstractmethod
    def deny(self, call_id: str, message: str) -> None: ...

    def defer(self, call_id: str) -> None:  # noqa: B027
        """Tells the worker that the decision will take a while."""

    def consult_provider(self, call_id: str) -> None:
        """Lets the CLI's own rules decide, after `provider_may_allow`. `ProviderDecided` or a new request follows."""
        raise NotImplementedError

    def rewrite(self, request: PermissionRequest, updated_input: Mapping[str, object]) -> PermissionRequest:
        """The request that `updated_input` would make of this one."""
        raise CapabilityUnsupportedError(
            "This provider cannot run a rewritten input.", "Deny the request, with a message that says what to run."
        )

    def interrupt(self) -> None:  # noqa: B027
        """Asks the worker to stop, just before it is signalled."""

    def explain_exit(self, stderr: str) -> Fault | None:
        """Why the worker exited with an error and no report, if the end of its stderr tells."""
        return None


class Provider(ABC):
    """An agent CLI: what it can do, and how to find it and talk to it."""

    name: str
    capabilities: Capabilities
    install_hint: str
    login_hint: str
    # The oldest version that has all that the adapter uses, and the one that the tests run, if they run one.
    oldest_version: tuple[int, ...]
    tested_version: str | None
    # The names that its program goes by.
    programs: tuple[str, ...]
    # The default result for tools that policy has no other way to judge.
    tools: Mapping[str, PolicyResult] = {}
    # A warning for the record of every attempt.
    caveat: str | None = None

    @abstractmethod
    def dialogue(self, brief: Brief) -> Dialogue: ...

    def check(self, options: Options, schema: dict[str, object] | None) -> None:  # noqa: B027
        """Refuses what `capabilities` cannot express, before anything is recorded."""

    def check_project(self, brief: Brief) -> None:  # noqa: B027
        """Refuses a tree whose own settings the CLI would obey. It is asked at admission, and again before launch."""

    @abstractmethod
    def login(self, program: str) -> Login:
        """Whether the user is logged in, found without an API call. For `doctor`."""

    @abstractmethod
    def take_over(self, session_id: str, task_folder: str) -> list[str]:
        """The command with which a person continues a session in the CLI itself, from the folder that it worked in."""

    def session_binds(self, brief: Brief) -> list[tuple[str, str]]:
        """Folders to mount in the worker's view, each as (real, shown_at), that keep its sessions from the user's.

        Both exist when this returns.
        """
        return []

    def read_rules(self, brief: Brief) -> list[Rule]:
        """The reads that the CLI's own settings forbid. It holds its own file tools to them, and csa all else."""
        return []

    def has_session(self, session_id: str) -> bool:
        """Whether a session was saved. It is asked only of one in which the model never replied."""
        return False
