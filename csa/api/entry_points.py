"""The functions that begin or open a task. Their keyword arguments stand for the verbs' flags."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from csa.api.keywords import AgentOptions, DelegateOptions, Path, PermissionHandler, ReviewOptions, VerifyOptions
from csa.api.outcomes import Result, result_from
from csa.api.session import Session
from csa.errors import Refusal
from csa.providers import load_provider
from csa.store.layout import Location
from csa.store.records import ChangesFile
from csa.tasks.admission import Launched
from csa.tasks.choices import Choices, choices_from
from csa.tasks.control import require_callback
from csa.tasks.delegate import delegate as start_delegation
from csa.tasks.init import Initialised
from csa.tasks.init import init as initialise
from csa.tasks.options import chosen_provider
from csa.tasks.paths import find_location
from csa.tasks.reconcile import require
from csa.tasks.review import start_review
from csa.tasks.start import fresh_id, plan_task
from csa.tasks.verify import verify_command, verify_task
from csa.types.options import Mode
from csa.types.permission import PermissionMode

if sys.version_info >= (3, 11):
    from typing import Unpack
elif TYPE_CHECKING:
    from typing_extensions import Unpack


def create_agent(
    provider: str | None = None,
    *,
    cwd: Path = ".",
    task: str | None = None,
    on_permission_request: PermissionHandler | None = None,
    allow_windows_fs: bool = False,
    **options: "Unpack[AgentOptions]",
) -> Session:
    """A session for a new task. The arguments are checked, but nothing is recorded until its first prompt.

    `options` are `rules`, and the flags of `csa start` with underscores. By default the task writes, with `cwd` as its
    scope, and its permission mode is `ask` with a handler and `accept-edits` without. Raises `Refusal`.
    """
    location = find_location(os.fspath(cwd), allow_windows_fs=allow_windows_fs)
    choices = _choices("start", {"provider": provider, **options}, location, on_permission_request)
    choices.defaults = {"mode": Mode.WRITE, "scopes": ["."]}
    chosen = chosen_provider(choices, location.root)
    if load_provider(chosen).capabilities.permission_callback != "none":
        choices.defaults["permission_mode"] = PermissionMode.ACCEPT_EDITS
    if task is None:
        task = fresh_id("agent")
    plan_task(location, task, choices)
    return Session(location, task, chosen, choices, on_permission_request)


def open_task(
    id: str,
    *,
    cwd: Path = ".",
    on_permission_request: PermissionHandler | None = None,
    allow_windows_fs: bool = False,
) -> Session:
    """A session for a task that exists, whoever started it. Closing the session leaves that attempt running."""
    location = find_location(os.fspath(cwd), allow_windows_fs=allow_windows_fs)
    state = require(location.root, id)
    provider = state.folder.provider
    if on_permission_request is not None:
        require_callback(provider)
    choices = Choices("resume", has_handler=on_permission_request is not None)
    session = Session(location, state.folder.id, provider, choices, on_permission_request)
    if state.active:
        session._join(state)
    return session


@overload
def delegate(prompt: str = "", *, detach: Literal[False] = False, **options: "Unpack[DelegateOptions]") -> Result: ...
@overload
def delegate(prompt: str = "", *, detach: Literal[True], **options: "Unpack[DelegateOptions]") -> Session: ...
def delegate(prompt: str = "", *, detach: bool = False, **options: "Unpack[DelegateOptions]") -> Result | Session:
    """Has a change made, verified and reviewed, as `csa delegate` does, and returns how that ended.

    With `detach` it returns the running task's session instead. `options` are the verb's flags with underscores,
    `rules` and `on_permission_request`. Raises `Refusal`.
    """
    return _run_verb("delegate", prompt, detach, **options)


@overload
def review(prompt: str = "", *, detach: Literal[False] = False, **options: "Unpack[ReviewOptions]") -> Result: ...
@overload
def review(prompt: str = "", *, detach: Literal[True], **options: "Unpack[ReviewOptions]") -> Session: ...
def review(prompt: str = "", *, detach: bool = False, **options: "Unpack[ReviewOptions]") -> Result | Session:
    """Reviews a change, as `csa review` does. `prompt` says what to look at hardest; the rest is as for `delegate`."""
    return _run_verb("review", prompt, detach, **options)


def verify(
    *, task: str | None = None, cwd: Path = ".", allow_windows_fs: bool = False, **options: "Unpack[VerifyOptions]"
) -> Result:
    """Runs the verify command with no worker, as `csa verify` does: on a task's tree, or as a new task would see it."""
    location = find_location(os.fspath(cwd), allow_windows_fs=allow_windows_fs)
    choices = choices_from("verify", options)
    if task is None:
        record = verify_command(location, choices)
        return result_from(record, ChangesFile(out_of_scope=record["out_of_scope"]))
    with _session_of(location, verify_task(location.root, task, choices, attached=False), None) as session:
        return session.wait()


def init(
    verify: str | Sequence[str] = (), *, trust: bool = False, cwd: Path = ".", allow_windows_fs: bool = False
) -> Initialised:
    """Makes a repository ready for tasks, as `csa init` does."""
    location = find_location(os.fspath(cwd), allow_windows_fs=allow_windows_fs)
    commands = [verify] if isinstance(verify, str) else verify
    return initialise(location, commands, lambda _: trust is True)


_STARTERS = {"delegate": start_delegation, "review": start_review}


def _run_verb(
    verb: str,
    prompt: str,
    detach: bool,
    /,
    *,
    message: str | None = None,
    cwd: Path = ".",
    task: str | None = None,
    on_permission_request: PermissionHandler | None = None,
    allow_windows_fs: bool = False,
    **options: Any,
) -> Result | Session:
    """`message` is the prompt under its flag's name."""
    if prompt and message:
        raise TypeError(f"{verb} takes a prompt or a message, not both")
    prompt = message or prompt
    if not isinstance(prompt, str):
        raise Refusal("bad_prompt", f"The prompt is a {type(prompt).__name__}.", "Pass its text.")
    location = find_location(os.fspath(cwd), allow_windows_fs=allow_windows_fs)
    choices = _choices(verb, options, location, on_permission_request)
    launched: Launched = _STARTERS[verb](location, task, choices, prompt, attached=False)
    session = _session_of(location, launched, on_permission_request)
    if detach:
        return session
    with session:
        return session.wait()


def _session_of(location: Location, launched: Launched, handler: PermissionHandler | None) -> Session:
    session = Session(location, launched.folder.id, launched.folder.provider, Choices("resume"), handler)
    session._adopt(launched)
    return session


def _choices(
    verb: str, options: Mapping[str, object], location: Location, handler: PermissionHandler | None
) -> Choices:
    choices = choices_from(verb, options)
    if handler is not None:
        require_callback(chosen_provider(choices, location.root))
        choices.has_handler = True
    return choices
