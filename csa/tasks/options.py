"""From what a caller asked for, the config and the last attempt, to an attempt's options."""

import math
import os

from csa.errors import CapabilityUnsupportedError, Refusal
from csa.model import Mode, PermissionMode
from csa.providers.base import Provider
from csa.record import Record
from csa.run import Attempt, Options
from csa.store.layout import Location
from csa.tasks.config import Config, standing_config
from csa.tasks.paths import linux_path
from csa.tasks.scopes import resolve_scope

EFFORTS = ("low", "medium", "high", "xhigh", "max")
MODES_THAT_ASK = (PermissionMode.ASK, PermissionMode.ACCEPT_EDITS, PermissionMode.AUTO)
# Naming a handler outranks a config that has one of these.
MODES_THAT_BYPASS_A_HANDLER = (PermissionMode.DONT_ASK, PermissionMode.FULL_AUTO)


class Wishes(Record):
    """None, and an empty list, mean "not said". `usual_mode` is the permission mode when nothing else names one."""

    mode: Mode | None = None
    scopes: list[str] = []
    allow_bash: list[str] = []
    browser: bool = False
    model: str | None = None
    effort: str | None = None
    max_turns: int | None = None
    budget_usd: float | None = None
    timeout_min: float | None = None
    idle_min: float | None = None
    permission_mode: PermissionMode | None = None
    usual_mode: PermissionMode = PermissionMode.DONT_ASK
    has_handler: bool = False
    on_permission: str | None = None
    policy: Config = Config()
    inherit_settings: bool = False
    verify: str | None = None
    sandbox: bool | None = None
    allow_write: list[str] = []
    allow_network: bool = False
    allow_runners: bool = False
    setup: str | None = None
    borrowing: bool | None = None


def plan_attempt(wishes: Wishes, last: Attempt | None, where: Location, provider: Provider) -> Attempt:
    """`where` is the tree and folder that scopes are relative to."""
    base = last or Options()
    attempt = Attempt(number=last.number + 1 if last else 1, nonce=os.urandom(16).hex())
    for name in Options().to_json():
        setattr(attempt, name, getattr(base, name))
    _check_texts(wishes)
    _set_reach(attempt, wishes, where)
    _set_caps(attempt, wishes, provider)
    _set_policy(attempt, wishes, where, is_first=last is None)
    for name in ("browser", "model", "effort", "on_permission", "inherit_settings", "verify", "allow_runners"):
        setattr(attempt, name, getattr(wishes, name) or getattr(attempt, name))
    _check_capabilities(attempt, wishes, provider)
    attempt.warnings += filter(None, [provider.caveat])
    return attempt


def _merged(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))


def _check_texts(wishes: Wishes) -> None:
    texts = [("--model", wishes.model), ("--verify", wishes.verify), ("--on-permission", wishes.on_permission)]
    texts.append(("--setup", wishes.setup))
    texts += [("--allow-bash", prefix) for prefix in wishes.allow_bash]
    for flag, text in [*texts, *(("--allow-write", path) for path in wishes.allow_write)]:
        if text is not None and (not text.strip() or "\0" in text):
            raise Refusal("bad_option", f"{flag} is empty or is not text.", "Give it a value, or leave it out.")
    if wishes.effort not in (None, *EFFORTS):
        raise Refusal("bad_option", f"{wishes.effort!r} is not an effort.", f"Choose from {', '.join(EFFORTS)}.")


def _set_reach(attempt: Attempt, wishes: Wishes, where: Location) -> None:
    attempt.mode = wishes.mode or attempt.mode
    attempt.allow_bash = _merged(attempt.allow_bash, [prefix.strip() for prefix in wishes.allow_bash])
    if attempt.mode is Mode.REVIEW:
        if wishes.scopes:
            raise Refusal("bad_scope", "A review changes nothing, so it takes no --scope.", "Add `--mode write`.")
        attempt.scopes = []
        return
    attempt.scopes = _merged(attempt.scopes, [resolve_scope(text, where.tree, where.cwd) for text in wishes.scopes])
    if not attempt.scopes:
        hint = "Name what the worker may change, as in `--scope src`; `--scope .` is everything."
        raise Refusal("bad_scope", "Write mode needs at least one --scope.", hint)


def _set_caps(attempt: Attempt, wishes: Wishes, provider: Provider) -> None:
    given = {name: getattr(wishes, name) for name in vars(attempt.caps) if getattr(wishes, name) is not None}
    for name, value in given.items():
        kinds = (int,) if name == "max_turns" else (int, float)
        if type(value) not in kinds or not 0 < value < math.inf:
            raise Refusal("bad_option", f"{name} is {value!r}.", "Give it a positive, finite number.")
    attempt.caps = attempt.caps.copy(**given)
    can = provider.capabilities
    attempt.caps_not_in_force = [
        *([] if can.counts_turns else ["max_turns"]),
        *([] if can.reports_cost else ["budget_usd"]),
    ]


def _set_policy(attempt: Attempt, wishes: Wishes, where: Location, *, is_first: bool) -> None:
    has_handler = wishes.has_handler or wishes.on_permission is not None
    usual = PermissionMode.ASK if has_handler else wishes.usual_mode
    standing = standing_config(where, usual, attempt.warnings)
    if has_handler and standing.permission_mode in MODES_THAT_BYPASS_A_HANDLER:
        standing.permission_mode = None
    # A resumed task keeps what it had; only flags and a new --policy change it, and a config can still confine it.
    config = wishes.policy.over(standing if is_first else Config(sandbox=attempt.sandbox or standing.sandbox))
    if not is_first and not (has_handler and attempt.permission_mode in MODES_THAT_BYPASS_A_HANDLER):
        usual = attempt.permission_mode
    attempt.permission_mode = wishes.permission_mode or config.permission_mode or usual
    attempt.rules = wishes.policy.rules or attempt.rules
    attempt.config_rules = standing.rules
    attempt.byproducts = _merged(attempt.byproducts, [*wishes.policy.byproducts, *standing.byproducts])
    attempt.borrow = _merged(attempt.borrow, [*wishes.policy.borrow, *standing.borrow])
    attempt.setup = wishes.setup or config.setup or attempt.setup
    attempt.worktree_root = config.worktree_root or attempt.worktree_root
    if wishes.borrowing is not None:
        attempt.borrowing = wishes.borrowing
    attempt.sandbox = bool(config.sandbox if wishes.sandbox is None else wishes.sandbox)
    if not attempt.sandbox and (wishes.allow_write or wishes.allow_network):
        hint = "Add --sandbox, or leave these flags out: without it, commands are not confined."
        raise Refusal("bad_option", "--allow-write and --allow-network only widen --sandbox.", hint)
    paths = [os.path.join(where.cwd, linux_path(path)) for path in (*wishes.allow_write, *config.allow_write)]
    attempt.allow_write = _merged(attempt.allow_write, [os.path.realpath(path) for path in paths])
    attempt.allow_network = attempt.allow_network or wishes.allow_network or bool(config.allow_network)


def _check_capabilities(attempt: Attempt, wishes: Wishes, provider: Provider) -> None:
    can = provider.capabilities
    can_ask = can.permission_callback != "none"
    needs = (
        ("--browser", attempt.browser, can.browser),
        ("--sandbox", attempt.sandbox, can.sandbox),
        ("--effort", attempt.effort, can.effort),
        ("--inherit-settings", attempt.inherit_settings, can.inherit_settings),
        ("--budget-usd", wishes.budget_usd, can.reports_cost),
        ("--max-turns", wishes.max_turns, can.counts_turns),
        ("--on-permission", attempt.on_permission, can_ask),
        (f"--permission-mode {attempt.permission_mode}", attempt.permission_mode in MODES_THAT_ASK, can_ask),
    )
    for flag, wanted, possible in needs:
        if wanted and not possible:
            hint = "Leave it out (`--no-sandbox` overrides a config), or choose another --provider."
            raise CapabilityUnsupportedError(f"The provider {provider.name} cannot honour {flag}.", hint)
