"""What csa records about a task: `run.json`, and each attempt's `result.json`."""

from csa.types.notes import Note
from csa.types.options import Options
from csa.types.permission import Grant, Kind, PermissionMode, PermissionRequest, PolicyResult
from csa.types.record import Record, TextEnum
from csa.types.status import Reason, Status


class Confinement(Record):
    """What the kernel enforced on an attempt's shell commands. Paths are absolute."""

    landlock_abi: int
    writable: list[str]
    read_only: list[str]
    hidden: list[str]
    network: bool


FORMAT_VERSION = 1


class Place(TextEnum):
    """Where the worker runs."""

    SHARED = "shared"
    WORKTREE = "worktree"
    SNAPSHOT = "snapshot"


class Phase(TextEnum):
    """What a running attempt is busy with."""

    QUEUED = "queued"
    SETUP = "setup"
    WORK = "work"
    VERIFY = "verify"
    # Running the verify command on other snapshots, to learn what its result proves.
    EVIDENCE = "evidence"
    REVIEW = "review"
    # Waiting for a turn to apply the work, catching up with the user's tree, or applying.
    LAND = "land"
    # Waiting for a usage limit to lift.
    LIMIT = "limit"


class Process(Record):
    """A process, with enough to tell it from a later one with the same id."""

    pid: int
    started: int
    boot_id: str
    namespace: str


class Activity(Record):
    """What a running attempt is waiting for, such as a tool call, and since when."""

    kind: str
    detail: str
    since: float


class Pending(Record):
    """A permission request that waits for an answer, and why the gate asks."""

    request: PermissionRequest
    why: str


class Environment(Record):
    """Where an attempt's dependencies came from: `how` is `borrowed`, `setup` or `none`."""

    how: str = "none"
    # Relative to the top of the tree, or absolute for an environment outside it.
    folders: list[str] = []
    # Whether a throw-away copy of the tree can be had, to run the verify command on another snapshot.
    has_trials: bool = False


class Held(TextEnum):
    """Why `--apply` did not apply the work."""

    CONFLICT = "conflict"
    VERIFY_FAILED = "verify_failed"
    OTHER_BRANCH = "other_branch"
    GIT_BUSY = "git_busy"
    UNTRUSTED_VERIFY = "untrusted_verify"


class Landing(Record):
    """How the work came to the user's tree, or why it did not."""

    # Whether that tree had changed since the task began.
    moved: bool = False
    # Whether the verify command passed on that tree as the apply left it.
    verified: bool = False
    held: Held | None = None


class Evidence(Record):
    """What the verify command gave on other snapshots: `passed`, `failed`, or None if that is not known."""

    at_start: str | None = None
    without_change: str | None = None
    old_tests: str | None = None
    tests_changed: list[str] = []
    # Those of them that `without_change` ran, and the tests and settings that `old_tests` put back.
    new_tests: list[str] = []
    put_back: list[str] = []


class Progress(Record):
    """Where an attempt is, and what it has used so far."""

    number: int = 1
    # Marks the attempt's processes.
    nonce: str = ""
    warnings: list[str] = []
    # The same warnings as data. A release before 0.3 stored only their text.
    warning_notes: list[Note] = []
    # What the sandbox kept from the task's commands, each with the flag that would allow it.
    refused: list[Note] = []
    # False for an attempt that only checks the tree as it is.
    has_worker: bool = True
    # Whether it catches up with the user's tree before the worker starts.
    catches_up: bool = False
    # The paths that the worker wrote by name: those with a by-product's name, which makes them work, and ignored ones.
    written: list[str] = []
    started_at: float = 0.0
    launcher: Process | None = None
    worker: Process | None = None
    caps_not_in_force: list[str] = []
    confinement: Confinement | None = None
    environment: Environment = Environment()
    # Whether the violations of earlier attempts were waived as it began.
    accepts_changes: bool = False
    # How far it got: the worker may have the prompt, the model has replied, the tree has been examined.
    prompted: bool = False
    answered: bool = False
    checked: bool = False
    # The round that it is in, from 1, and which part of it.
    round: int = 0
    phase: Phase = Phase.SETUP
    activity: Activity | None = None
    pending: list[Pending] = []
    num_turns: int | None = None
    cost_usd: float | None = None
    # What the worker cost in this attempt alone. `cost_usd` is its session's so far. None in earlier releases.
    own_cost_usd: float | None = None
    # What this attempt's reviewers cost. `cost_usd` is the worker's session alone.
    review_cost_usd: float = 0.0
    # Tokens over the whole session, as `input_tokens`, `output_tokens` and whatever else the provider counts.
    usage: dict[str, int] | None = None
    # The tokens of the task's earlier sessions, which `usage` includes.
    earlier_usage: dict[str, int] = {}
    # The kind of credential, never its value.
    paid_by: str | None = None
    model_resolved: str | None = None
    denials: int = 0
    evidence: Evidence | None = None
    landing: Landing | None = None

    def warn(self, warning: Note) -> None:
        if warning.text not in self.warnings:
            self.warnings.append(warning.text)
            self.warning_notes.append(warning)

    def withdraw_warning(self, code: str) -> None:
        """Takes back the warnings with this code, which are no longer true."""
        withdrawn = [warning.text for warning in self.warning_notes if warning.code == code]
        self.warnings = [text for text in self.warnings if text not in withdrawn]
        self.warning_notes = [warning for warning in self.warning_notes if warning.code != code]


class Ending(Record):
    """How an attempt ended."""

    status: Status = Status.RUNNING
    reason: Reason | None = None
    error: str | None = None
    hint: str | None = None
    # The sentences of `hint` as data.
    hint_notes: list[Note] = []
    finished_at: float | None = None
    launcher_lost: bool = False
    exit_code: int | None = None
    is_error: bool | None = None
    # When the usage limit that ended the attempt lifts.
    resets_at: float | None = None
    changed_total: int = 0
    out_of_scope: list[str] = []
    out_of_scope_total: int = 0


class Attempt(Options, Progress, Ending):
    """One run of a launcher. Its three parts are stored as one flat object."""


class Subject(Record):
    """What a `review` was asked to look at, so that it can be found again."""

    base: str | None = None
    commit: str | None = None
    include_dirty: bool = False
    # The task whose work it is.
    of: str | None = None
    # Of the diff that was reviewed.
    digest: str = ""
    # The findings of the reviews before it in its chain, each with its `id` and whether it is `dismissed`.
    earlier: list[dict[str, object]] = []
    # For `--again`: the nonce of the first review of the chain.
    chain: str = ""


class Task(Record):
    """A task and all its attempts, as `run.json` stores them."""

    version: int
    task: str
    provider: str
    attempts: list[Attempt]
    place: Place = Place.SHARED
    # The tree that it was started from, relative to the repository, and `--cwd` relative to that.
    source: str = "."
    subdir: str = "."
    include_dirty: bool = False
    tree_ready: bool = True
    session_id: str | None = None
    schema: dict[str, object] | None = None
    grants: list[Grant] = []
    applied: bool = False
    # The first line of its first prompt.
    title: str | None = None
    # Whether `delegate` started it, so that it has to be done, and to change something.
    delegated: bool = False
    subject: Subject | None = None
    # The `--setup` command that has succeeded in the task's worktree.
    setup_done: str | None = None
    # The branch that the user's tree was on when the task began or last caught up. Empty for none, None if not known.
    source_branch: str | None = None
    # The files in which catching up left conflict markers.
    conflicts: list[str] = []

    @property
    def attempt(self) -> Attempt:
        return self.attempts[-1]

    @property
    def branch(self) -> str:
        return f"csa/{self.task}"

    @property
    def runs_commands(self) -> bool:
        """Whether the latest attempt may run anything but csa's own list of plain commands."""
        attempt = self.attempt
        if attempt.verify or attempt.allow_bash or attempt.allow_runners or attempt.inherit_settings or self.grants:
            return True
        if attempt.permission_mode not in (PermissionMode.READ_ONLY, PermissionMode.DONT_ASK):
            return True
        rules = (*attempt.rules, *attempt.config_rules)
        return any(rule.kind is Kind.SHELL and rule.result is PolicyResult.ALLOW for rule in rules)


class Denial(Record):
    """A tool call that was denied."""

    tool: str
    input: object
    hint: str
    # The `resume` flags that would grant the call, if any can.
    flags: list[str] = []
    # Whose decision it was, as the permissions log has it. None in the records of earlier releases.
    by: str | None = None


class Verification(Record):
    """One run of `--verify`, with the end of its output."""

    command: str
    ok: bool
    exit_code: int | None
    output: str
    hint: str | None = None
    # A digest of the worktree's work when the command ended.
    work: str | None = None
    # Why csa stopped it: `idle`, or `limit` for a time limit of its own.
    stopped: str | None = None
    # The parts of the command that failed, or were cut short, without failing it.
    overlooked: list[Note] = []


class Answer(Record):
    """What an attempt delivered."""

    result: str | None = None
    structured_output: object = None
    denial_details: list[Denial] = []
    verify: Verification | None = None
    # The last reviewer's structured output.
    review: object = None
