"""The one table of options. The flags, the config's keys, the Python API and the MCP tools are all views of it.

An option is a field of one of the three records below, so its name, type and default are the field's, and `option` says
the rest. A flag is the name with dashes; `--no-NAME` takes the option back.
"""

from csa.types.permission import PermissionMode, Rule
from csa.types.record import Field, Record, TextEnum

PROVIDERS = ("claude", "codex", "opencode", "pi", "cursor")
DEFAULT_PROVIDER = PROVIDERS[0]


class Mode(TextEnum):
    """Whether a worker may change files."""

    REVIEW = "review"
    WRITE = "write"


TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

EFFORTS = ("low", "medium", "high", "xhigh", "max")

# The verbs that take an option.
ALL = ("start", "resume", "review", "delegate")
WORK = ("start", "resume", "delegate")
NEW_WORK = ("start", "delegate")


class FromConfig(TextEnum):
    """Whether a config file may set an option, and what a repository that is not trusted may do with it."""

    NEVER = "never"
    IF_TRUSTED = "if trusted"
    # Any repository may make it stricter: a smaller number, a stricter mode, a rule that allows nothing.
    TIGHTENING = "tightening"


class Option(Field):
    """What the table says of one option. `Field` has its name, type and default."""

    def __init__(
        self,
        default: object,
        help: str | None = None,
        *,
        metavar: str | None = None,
        flag: str | None = None,
        group: str = "the work",
        choices: tuple[str, ...] = (),
        verbs: tuple[str, ...] = ALL,
        config: FromConfig = FromConfig.NEVER,
        reread: bool = False,
        needs: str | None = None,
    ) -> None:
        super().__init__(default)
        # None for an option that has no flag.
        self.help = help
        self.metavar = metavar
        self.group = group
        self.choices = choices
        self.verbs = verbs
        self.config = config
        # Whether a resume takes it from the config files again, rather than from the last attempt alone.
        self.reread = reread
        # The provider's capability that it needs, if it is set.
        self.needs = needs
        self._flag = flag

    @property
    def flag(self) -> str:
        return self._flag or "--" + self.name.replace("_", "-")

    @property
    def keyword(self) -> str:
        """The flag as the name of an argument."""
        return self.flag[2:].replace("-", "_")

    @property
    def is_list(self) -> bool:
        return isinstance(self.default, list)

    @property
    def is_repeatable(self) -> bool:
        """Whether it takes several values. Those of `verify` replace a config's or the last attempt's."""
        return self.is_list or self.name == "verify"


# Typed loosely, so that a field can be annotated with the type of its value.
option: "Any" = Option
_TRUSTED, _TIGHTENING = FromConfig.IF_TRUSTED, FromConfig.TIGHTENING
# At most one option of this group may be given.
SUBJECT = "what to review"
_PERMISSIONS, _DEPENDENCIES, _CAPS = "permissions", "dependencies", "model and caps"
_LOOP, _UNATTENDED = "the loop", "running unattended"


class Caps(Record):
    """The limits of one attempt."""

    max_turns: int = option(
        80, "the most model replies (default: 80)", metavar="N", group=_CAPS, config=_TIGHTENING, needs="counts_turns"
    )
    budget_usd: float = option(
        5.0, "the most to spend (default: 5)", metavar="X", group=_CAPS, config=_TIGHTENING, needs="reports_cost"
    )
    timeout_min: float = option(45.0, "the most minutes (default: 45)", metavar="M", group=_CAPS, config=_TIGHTENING)
    idle_min: float = option(
        10.0, "stop a worker this long silent (default: 10)", metavar="M", group=_CAPS, config=_TIGHTENING
    )


class Options(Record):
    """What an attempt was asked and may do. It is stored with the attempt, and a resume starts from it."""

    mode: Mode = option(Mode.REVIEW, "a review changes nothing", choices=tuple(Mode), verbs=WORK)
    scopes: list[str] = option([], "a file or folder that may change", metavar="PATH", flag="--scope", verbs=WORK)
    verify: str | None = option(
        None, "a command that csa runs at the end, and that has to pass", metavar="CMD", verbs=WORK, config=_TRUSTED
    )
    # If --verify was repeated, each of its commands. `verify` then has them all in one line.
    verify_each: list[str] = []
    # Whether `verify` comes from an untrusted repository, and whether one's was left unrun for want of a sandbox.
    verify_is_untrusted: bool = False
    verify_was_withheld: bool = False
    protect: list[str] = option(
        [], "a file or folder in the scopes that may not change", metavar="PATH", verbs=WORK, config=_TIGHTENING
    )
    # `evidence` is the record's name for what was found. None leaves it to csa whether to look.
    gathers_evidence: bool | None = option(
        None, "run --verify on other snapshots, to tell what it proves", flag="--evidence", verbs=WORK
    )
    prove: bool = option(False, "fail unless a test needs the change", verbs=WORK, config=_TIGHTENING)
    # Globs for more files that are tests or their settings.
    tests: list[str] = option([], config=_TRUSTED, reread=True)
    byproducts: list[str] = option([], config=_TRUSTED, reread=True)

    rounds: int = option(
        1,
        "the most tries at passing --verify and the review (default: 1, and 3 for delegate)",
        metavar="N",
        group=_LOOP,
        verbs=WORK,
        config=_TIGHTENING,
    )
    reviewer: str | None = option(
        None, "have this provider review the work", choices=PROVIDERS, group=_LOOP, verbs=WORK, config=_TRUSTED
    )
    apply: bool = option(False, "apply the work if the task ends complete", group=_LOOP, verbs=WORK)

    on_finish: str | None = option(
        None, "a command to run at the end, with the record on stdin", metavar="CMD", group=_UNATTENDED, config=_TRUSTED
    )
    wake: bool = option(False, "at the end, wake the Codex thread that is calling", group=_UNATTENDED)
    # The thread to wake.
    thread: str | None = None
    # Whether that thread called through MCP, and so has csa's tools.
    thread_has_tools: bool = False
    wait_for_reset: bool = option(False, "at a usage limit, wait until it lifts and go on", group=_UNATTENDED)
    max_parallel: int | None = option(None, config=_TIGHTENING, reread=True)

    allow_bash: list[str] = option(
        [], "allow commands that start so", metavar="PREFIX", group=_PERMISSIONS, config=_TRUSTED
    )
    allow_runners: bool = option(False, "allow the well-known test, lint and build runners", group=_PERMISSIONS)
    browser: bool = option(False, "give the worker a headless browser", group=_PERMISSIONS, needs="browser")
    permission_mode: PermissionMode = option(
        PermissionMode.DONT_ASK, ", ".join(PermissionMode), metavar="MODE", group=_PERMISSIONS, config=_TIGHTENING
    )
    on_permission: str | None = option(
        None,
        "a command that answers each request, as JSON on stdin and stdout",
        metavar="CMD",
        group=_PERMISSIONS,
        needs="permission_callback",
    )
    inherit_settings: bool = option(
        False, "load all of Claude's settings files, allow rules included", group=_PERMISSIONS, needs="inherit_settings"
    )
    sandbox: bool = option(
        False, "have the kernel confine shell commands", group=_PERMISSIONS, config=_TIGHTENING, needs="sandbox"
    )
    allow_write: list[str] = option(
        [], "let sandboxed commands write here too", metavar="PATH", group=_PERMISSIONS, config=_TRUSTED
    )
    allow_network: bool = option(
        False, "let sandboxed commands use the network", group=_PERMISSIONS, config=_TIGHTENING
    )
    allow_port: list[int] = option(
        [], "let sandboxed commands reach this port of loopback", metavar="N", group=_PERMISSIONS, config=_TRUSTED
    )
    allow_domain: list[str] = option(
        [], "let sandboxed commands fetch from NAME, or *.NAME", metavar="NAME", group=_PERMISSIONS, config=_TRUSTED
    )
    allow_env: list[str] = option(
        [],
        "give sandboxed commands this variable, though it looks like a credential",
        metavar="NAME",
        group=_PERMISSIONS,
        config=_TRUSTED,
    )
    # The task's own rules last across attempts; those from config files are read anew for each.
    rules: list[Rule] = option([], config=_TIGHTENING)
    config_rules: list[Rule] = []

    borrowing: bool = option(True, "lend the task's tree your ignored files", flag="--borrow", group=_DEPENDENCIES)
    # Globs for more folders to borrow.
    borrow: list[str] = option([], config=_TRUSTED, reread=True)
    setup: str | None = option(
        None,
        "run CMD once in the new tree, which then borrows only with --borrow",
        metavar="CMD",
        group=_DEPENDENCIES,
        config=_TRUSTED,
    )
    # Whether --borrow was said beside --setup, which then runs in the view.
    setup_borrows: bool = False
    worktree_root: str | None = option(None, config=_TRUSTED)

    model: str | None = option(None, "an alias such as sonnet, or a full model id", group=_CAPS, config=_TRUSTED)
    effort: str | None = option(
        None, "how hard the model thinks", choices=EFFORTS, group=_CAPS, config=_TRUSTED, needs="effort"
    )
    caps: Caps = Caps()

    @property
    def verify_commands(self) -> list[str]:
        if self.verify is None:
            return []
        return self.verify_each or [self.verify]

    @property
    def has_opening(self) -> bool:
        """Whether sandboxed commands may reach anything beyond the task's tree."""
        return any(getattr(self, name) for name in OPENINGS)

    @property
    def notifies(self) -> bool:
        """Whether anybody is to be told of the ending."""
        return self.wake or self.on_finish is not None


class CallOptions(Record):
    """The options that shape one call of a verb. What lasts of them is stored in the task, in other forms."""

    provider: str = option(
        PROVIDERS[0],
        "the worker's CLI (default: claude; cursor is unverified)",
        choices=PROVIDERS,
        group=_CAPS,
        verbs=("start", "review", "delegate"),
        config=_TRUSTED,
    )
    worktree: bool = option(False, "work in a checkout of HEAD, on the branch csa/ID", verbs=NEW_WORK)
    include_dirty: bool = option(
        False, "add your uncommitted changes to the worktree, or to --base", verbs=("start", "review", "delegate")
    )
    # A schema, the file that holds one, or "none".
    schema: object = option(
        None, "a JSON Schema for the answer; a review has a preset, and none is prose", metavar="FILE|none", verbs=WORK
    )
    policy: str | None = option(None, "a JSON file of rules and defaults", metavar="FILE", group=_PERMISSIONS)

    base: str | None = option(
        None, "review the commits since the merge base with REF", metavar="REF", group=SUBJECT, verbs=("review",)
    )
    commit: str | None = option(None, "review one commit", metavar="REV", group=SUBJECT, verbs=("review",))

    of: str | None = option(None, "review a task's work", metavar="TASK", group=SUBJECT, verbs=("review",))
    again: str | None = option(
        None, "review an earlier review's target as it is now", metavar="REVIEW", group=SUBJECT, verbs=("review",)
    )
    from_review: str | None = option(
        None, "hand over a review's findings", metavar="REVIEW", flag="--from", verbs=("resume", "delegate")
    )

    only: list[str] = option([], "with --from, just this finding", metavar="ID", verbs=("resume", "delegate"))
    dismiss: list[str] = option([], "with --again, settle this finding", metavar="ID", verbs=("review",))

    update: bool = option(False, "first catch up with your tree as it is now", verbs=("resume",))
    accept_changes: bool = option(False, "waive the violations of earlier attempts", verbs=("resume",))
    new_session: bool = option(False, "send all of the task's prompts to a new session", verbs=("resume",))
    grants: bool = option(True, "keep what was allowed with `respond --session`", group=_PERMISSIONS, verbs=("resume",))


TABLE: dict[str, Option] = {
    field.name: field for record in (Options, Caps, CallOptions) for field in record.fields if isinstance(field, Option)
}


# The verb `verify` is a `resume` or a `delegate` with no worker, and takes those of their options that need none.
ONLY_WITH_A_TASK = ("apply", "reviewer", "update", "accept_changes", "gathers_evidence", "prove")
OPENINGS = ("allow_write", "allow_network", "allow_port", "allow_domain", "allow_env")
_OF_VERIFY = (
    "verify",
    *ONLY_WITH_A_TASK,
    "sandbox",
    *OPENINGS,
    "policy",
    "borrowing",
    "setup",
    "timeout_min",
    "idle_min",
)


def options_of(verb: str) -> list[Option]:
    """Those that the verb has a flag for."""
    if verb == "verify":
        return [TABLE[name] for name in _OF_VERIFY]
    return [entry for entry in TABLE.values() if verb in entry.verbs and entry.help is not None]
