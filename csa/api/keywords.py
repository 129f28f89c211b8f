"""The types of the API's keyword arguments, for editors and type checkers.

They repeat the table in `csa.types.options`, which no checker can read. A test holds them to it.
"""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypedDict

from csa.types.permission import PermissionRequest, PermissionResponse

Path = str | os.PathLike[str]
Response = PermissionResponse | Mapping[str, Any]
PermissionHandler = Callable[[PermissionRequest], Response | Awaitable[Response | None] | None]


class _Commands(TypedDict, total=False):
    rules: Sequence[Mapping[str, Any]] | None
    sandbox: bool | None
    allow_write: Sequence[Path] | None
    allow_network: bool | None
    allow_port: Sequence[int] | None
    allow_domain: Sequence[str] | None
    allow_env: Sequence[str] | None
    borrow: bool | None
    borrowing: bool | None
    setup: str | None
    timeout_min: float | None
    idle_min: float | None
    policy: Path | None
    no_sandbox: bool | None
    no_allow_write: bool | None
    no_allow_network: bool | None
    no_allow_port: bool | None
    no_allow_domain: bool | None
    no_allow_env: bool | None
    no_borrow: bool | None
    no_setup: bool | None
    no_timeout_min: bool | None
    no_idle_min: bool | None


class _Checks(TypedDict, total=False):
    verify: str | Sequence[str] | None
    evidence: bool | None
    gathers_evidence: bool | None
    prove: bool | None
    reviewer: str | None
    apply: bool | None
    no_verify: bool | None
    no_evidence: bool | None
    no_prove: bool | None
    no_reviewer: bool | None
    no_apply: bool | None


class _NextAttempt(TypedDict, total=False):
    update: bool | None
    accept_changes: bool | None
    no_update: bool | None
    no_accept_changes: bool | None


class _AnyVerb(_Commands, total=False):
    on_finish: str | None
    wake: bool | None
    wait_for_reset: bool | None
    allow_bash: Sequence[str] | None
    allow_runners: bool | None
    browser: bool | None
    permission_mode: str | None
    on_permission: str | None
    inherit_settings: bool | None
    model: str | None
    effort: str | None
    max_turns: int | None
    budget_usd: float | None
    no_on_finish: bool | None
    no_wake: bool | None
    no_wait_for_reset: bool | None
    no_allow_bash: bool | None
    no_allow_runners: bool | None
    no_browser: bool | None
    no_permission_mode: bool | None
    no_on_permission: bool | None
    no_inherit_settings: bool | None
    no_model: bool | None
    no_effort: bool | None
    no_max_turns: bool | None
    no_budget_usd: bool | None


class _Work(_AnyVerb, _Checks, total=False):
    mode: str | None
    scope: Sequence[Path] | None
    scopes: Sequence[Path] | None
    protect: Sequence[Path] | None
    rounds: int | None
    schema: Mapping[str, Any] | Path | None
    no_mode: bool | None
    no_scope: bool | None
    no_protect: bool | None
    no_rounds: bool | None


class _NewTask(TypedDict, total=False):
    include_dirty: bool | None
    no_include_dirty: bool | None
    no_provider: bool | None


class _Findings(TypedDict, total=False):
    from_review: str | None
    only: Sequence[str] | None


class _WholeVerb(TypedDict, total=False):
    """What `create_agent` has as arguments of its own."""

    provider: str | None
    message: str | None
    cwd: Path
    task: str | None
    on_permission_request: PermissionHandler | None
    allow_windows_fs: bool


class AgentOptions(_Work, _NewTask, total=False):
    worktree: bool | None
    no_worktree: bool | None


class DelegateOptions(AgentOptions, _Findings, _WholeVerb, total=False):
    pass


class ReviewOptions(_AnyVerb, _NewTask, _WholeVerb, total=False):
    base: str | None
    commit: str | None
    of: str | None
    again: str | None
    dismiss: Sequence[str] | None


class PromptOptions(AgentOptions, _Findings, _NextAttempt, total=False):
    """For a session's next prompt, which is a `start` or a `resume`."""

    provider: str | None
    new_session: bool | None
    grants: bool | None
    no_new_session: bool | None
    no_grants: bool | None
    no_schema: bool | None


class VerifyOptions(_Commands, _Checks, _NextAttempt, total=False):
    pass
