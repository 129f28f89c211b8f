"""`create_agent`: keyword arguments in place of `csa start`'s flags."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from csa.api.session import PermissionHandler, Session
from csa.errors import Refusal
from csa.model import DEFAULT_PROVIDER, Mode, PermissionMode
from csa.permissions.modes import parse_mode
from csa.providers import load_provider
from csa.run import Place
from csa.tasks.config import parse_config
from csa.tasks.control import require_callback
from csa.tasks.options import Wishes
from csa.tasks.paths import find_location
from csa.tasks.start import NewTask, fresh_id, plan_task

Path = str | os.PathLike[str]


def create_agent(
    provider: str = DEFAULT_PROVIDER,
    *,
    cwd: Path = ".",
    task: str | None = None,
    mode: Literal["write", "review"] = "write",
    scopes: Sequence[Path] | None = None,
    permission_mode: str | None = None,
    on_permission_request: PermissionHandler | None = None,
    rules: Sequence[Mapping[str, Any]] = (),
    allow_bash: Sequence[str] = (),
    schema: Mapping[str, Any] | Literal["none"] | None = None,
    verify: str | None = None,
    worktree: bool = False,
    include_dirty: bool = False,
    browser: bool = False,
    inherit_settings: bool = False,
    sandbox: bool | None = None,
    allow_write: Sequence[Path] = (),
    allow_network: bool = False,
    model: str | None = None,
    effort: str | None = None,
    max_turns: int | None = None,
    budget_usd: float | None = None,
    timeout_min: float | None = None,
    idle_min: float | None = None,
    allow_windows_fs: bool = False,
    allow_runners: bool = False,
    setup: str | None = None,
    borrow: bool | None = None,
) -> Session:
    """Checks the arguments and returns a session. Nothing is recorded until its first prompt.

    Each argument means what the flag of the same name means. The default scope is `cwd`, and the default
    permission mode is `ask` with a handler and `accept-edits` without. Raises `Refusal`.
    """
    if mode not in list(Mode):
        raise Refusal("bad_option", f"{mode!r} is not a mode.", "Choose write or review.")
    if not (schema in (None, "none") or isinstance(schema, Mapping)):
        raise Refusal("bad_schema", "The schema is not a mapping.", 'Pass the schema itself, or "none".')
    wishes = Wishes(
        mode=Mode(mode),
        scopes=_texts("scopes", (["."] if mode == "write" else []) if scopes is None else scopes),
        allow_bash=_texts("allow_bash", allow_bash),
        browser=browser,
        model=model,
        effort=effort,
        max_turns=max_turns,
        budget_usd=budget_usd,
        timeout_min=timeout_min,
        idle_min=idle_min,
        permission_mode=None if permission_mode is None else parse_mode(permission_mode),
        usual_mode=_usual_mode(provider, on_permission_request),
        has_handler=on_permission_request is not None,
        policy=parse_config({"rules": list(rules)}, "the rules argument"),
        inherit_settings=inherit_settings,
        verify=verify,
        sandbox=sandbox,
        allow_write=_texts("allow_write", allow_write),
        allow_network=allow_network,
        allow_runners=allow_runners,
        setup=setup,
        borrowing=borrow,
    )
    new = NewTask(
        task_id=fresh_id("agent") if task is None else task,
        wishes=wishes,
        provider=provider,
        place=Place.WORKTREE if worktree else Place.SHARED,
        include_dirty=include_dirty,
        schema=dict(schema) if isinstance(schema, Mapping) else None,
        prose=schema == "none",
    )
    location = find_location(os.fspath(cwd), allow_windows_fs=allow_windows_fs)
    plan_task(location, new)
    return Session(location, new, on_permission_request)


def _texts(name: str, values: Sequence[Path]) -> list[str]:
    # A lone string is a sequence too, and its letters would each be allowed.
    if isinstance(values, str | os.PathLike):
        raise Refusal("bad_option", f"{name} is a single value.", f"Pass a list: {name}=[{os.fspath(values)!r}].")
    return [os.fspath(value) for value in values]


def _usual_mode(provider: str, handler: PermissionHandler | None) -> PermissionMode:
    if handler is not None:
        require_callback(provider)
    can_ask = load_provider(provider).capabilities.permission_callback != "none"
    return PermissionMode.ACCEPT_EDITS if can_ask else PermissionMode.DONT_ASK
