"""An attempt's options, from what the caller said, the config files and the last attempt.

For a new task the order is: the caller, `--policy`, the repository's config, the user's, and the defaults. Lists add
up. A resume starts from the last attempt instead of the config files. What its `--policy` says replaces what was there,
and so does a flag, except that a repeatable flag adds to its list.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from csa.errors import CapabilityUnsupportedError, Refusal
from csa.providers import load_provider
from csa.providers.base import Provider
from csa.store.layout import Location
from csa.tasks.choices import Choices
from csa.tasks.config import PROJECT_CONFIG, UNTRUSTED_VERIFY, Config, merged, read_config, standing_config
from csa.tasks.inputs import checked_schema, read_object
from csa.tasks.paths import linux_path
from csa.tasks.scopes import check_protected, resolve_protected, resolve_scope
from csa.types.notes import Note, note
from csa.types.options import OPENINGS, TABLE, CallOptions, Caps, Mode, Options
from csa.types.permission import PermissionMode
from csa.types.record import Record
from csa.types.task import Attempt, Place, Task

MODES_THAT_ASK = (PermissionMode.ASK, PermissionMode.ACCEPT_EDITS, PermissionMode.AUTO)
# Naming a handler outranks a config or an earlier attempt that has one of these.
MODES_THAT_BYPASS_A_HANDLER = (PermissionMode.DONT_ASK, PermissionMode.FULL_AUTO)
# A config's value for these is meant for one provider, or for a task that writes.
FOR_ONE_PROVIDER = ("model", "effort")
FOR_WRITERS = ("verify", "rounds", "reviewer", "protect", "prove")


class AttemptPlan(Record):
    """An attempt with its options settled and checked."""

    attempt: Attempt
    call: CallOptions
    provider: Provider


def plan_attempt(choices: Choices, earlier: Task | None, where: Location) -> AttemptPlan:
    """Settles every option. Paths are relative to `where`, and `earlier` is the task that is being resumed."""
    warnings: list[Note] = []
    said = dict(choices.said)
    policy = _policy_of(choices)
    has_handler = choices.has_handler or "on_permission" in said
    defaults = dict(choices.defaults)
    if has_handler:
        defaults["permission_mode"] = PermissionMode.ASK
    standing = standing_config(where.root, defaults, warnings)
    config_rules = standing.pop("rules", [])
    inherited = standing
    if earlier is not None:
        inherited = _carried_over(earlier, standing)
    if has_handler and inherited.get("permission_mode") in MODES_THAT_BYPASS_A_HANDLER:
        del inherited["permission_mode"]
    if earlier is None:
        values = {**defaults, **_applicable(merged(policy, inherited), choices)}
    else:
        values = {**defaults, **inherited, **policy}
    for name in choices.cleared:
        values.pop(name, None)
    if "schema" in choices.cleared:
        values["schema"] = "none"
    if "scopes" in said and earlier is None:
        # A scope that is named narrows the front end's default, where other lists add to theirs.
        values.pop("scopes", None)
    _resolve_paths(said, values, where, choices)
    for name, value in said.items():
        if not isinstance(value, list) or name not in values:
            values[name] = value
        elif earlier is None:
            values[name] = value + values[name]
        else:
            # What a resume adds goes after what was there.
            values[name] = values[name] + value
    attempt = _new_attempt(values, earlier)
    attempt.config_rules = config_rules
    for warning in warnings:
        attempt.warn(warning)
    if attempt.mode is Mode.WRITE and "verify" not in (*values, *choices.cleared):
        _take_untrusted_verify(attempt, earlier, standing)
    borrowed_before = earlier is not None and earlier.attempt.setup_borrows
    attempt.setup_borrows = attempt.setup is not None and said.get("borrowing", borrowed_before)
    if attempt.wake:
        _find_thread(attempt, choices, earlier)
    call = call_options(values)
    provider = load_provider(call.provider)
    attempt.catches_up = call.update
    _check_update(attempt, earlier)
    _check_reach(attempt, said)
    check_protected(attempt, said.get("protect", []), where.tree)
    _settle_evidence(attempt, said)
    if choices.verb == "verify":
        _require_verify(attempt)
    _check_capabilities(attempt, said, provider)
    return AttemptPlan(attempt, call, provider)


def call_options(values: Config) -> CallOptions:
    return CallOptions(**{field.name: values[field.name] for field in CallOptions.fields if field.name in values})


def chosen_provider(choices: Choices, root: str) -> str:
    """The provider that a new task would get, for a front end whose defaults depend on it."""
    values = dict(choices.said)
    if "provider" not in choices.cleared:
        values = {**standing_config(root, {}, []), **_policy_of(choices), **values}
    return str(values.get("provider", CallOptions.provider))


def schema_of(call: CallOptions, otherwise: dict[str, object] | None) -> dict[str, object] | None:
    if call.schema is None:
        return otherwise
    if call.schema == "none":
        return None
    if isinstance(call.schema, Mapping):
        return checked_schema(dict(call.schema))
    if not isinstance(call.schema, str | os.PathLike):
        raise Refusal("bad_schema", "The schema is not a mapping.", 'Pass the schema, its file, or "none".')
    return checked_schema(read_object(os.fspath(call.schema), "schema"))


def _policy_of(choices: Choices) -> Config:
    if "policy" not in choices.said:
        return {}
    return read_config(choices.said["policy"])


def _carried_over(earlier: Task, standing: Config) -> Config:
    last = earlier.attempt
    values = {field.name: getattr(last, field.name) for field in Options.fields}
    values.update(vars(last.caps), provider=earlier.provider)
    # The verb `verify` applies only when it is told to, which says nothing about the attempts after it.
    values["apply"] = next((attempt.apply for attempt in reversed(earlier.attempts) if attempt.has_worker), False)
    del values["verify"]
    if not (last.verify_is_untrusted or last.verify_was_withheld):
        values["verify"] = tuple(last.verify_commands)
    elif "verify" in standing:
        # The repository has been trusted since.
        values["verify"] = standing["verify"]
    # A config can still confine a task that has begun.
    values["sandbox"] = last.sandbox or standing.get("sandbox", False)
    reread = {key: value for key, value in standing.items() if key in TABLE and TABLE[key].reread}
    return merged(reread, values)


def _applicable(config: Config, choices: Choices) -> Config:
    """A config's values are defaults for flags, so each counts only where its flag would make sense."""
    chosen = {**choices.defaults, **choices.said}
    its_provider = config.get("provider", CallOptions.provider)
    verb = "delegate" if choices.verb == "verify" else choices.verb
    applicable = {key: value for key, value in config.items() if key in TABLE and verb in TABLE[key].verbs}
    for key in FOR_ONE_PROVIDER:
        if chosen.get("provider", its_provider) != its_provider:
            applicable.pop(key, None)
    for key in FOR_WRITERS:
        if chosen.get("mode") is not Mode.WRITE:
            applicable.pop(key, None)
    return applicable


def _resolve_paths(said: Config, values: Config, where: Location, choices: Choices) -> None:
    if said.get("mode", values.get("mode")) is Mode.WRITE:
        if "scopes" in said:
            said["scopes"] = [resolve_scope(text, where.tree, where.cwd) for text in said["scopes"]]
        elif "scopes" in choices.defaults and "scopes" in values:
            values["scopes"] = [resolve_scope(text, where.tree, where.cwd) for text in values["scopes"]]
    # A config serves every folder of the repository, so its paths start at the top.
    for source, start in ((said, where.cwd), (values, where.tree)):
        if "protect" in source:
            source["protect"] = resolve_protected(source["protect"], where.tree, start)
    for source in (said, values):
        if "allow_write" in source:
            paths = (os.path.join(where.cwd, linux_path(path)) for path in source["allow_write"])
            source["allow_write"] = list(map(os.path.realpath, paths))


def _new_attempt(values: Config, earlier: Task | None) -> Attempt:
    attempt = Attempt(number=earlier.attempt.number + 1 if earlier else 1, nonce=os.urandom(16).hex())
    for record, fields in ((attempt, Options.fields), (attempt.caps, Caps.fields)):
        for field in fields:
            if field.name in values:
                setattr(record, field.name, values[field.name])
    _set_verify(attempt, values.get("verify", ()))
    attempt.allow_bash = [prefix.strip() for prefix in attempt.allow_bash]
    for field in Options.fields:
        if field.type in (list[str], list[int]):
            setattr(attempt, field.name, list(dict.fromkeys(getattr(attempt, field.name))))
    return attempt


def _find_thread(attempt: Attempt, choices: Choices, earlier: Task | None) -> None:
    from csa.providers.codex.wake import calling_thread

    attempt.thread, attempt.thread_has_tools = choices.thread or calling_thread(), choices.thread is not None
    if attempt.thread is None and earlier is not None:
        attempt.thread, attempt.thread_has_tools = earlier.attempt.thread, earlier.attempt.thread_has_tools


def _set_verify(attempt: Attempt, commands: Sequence[str]) -> None:
    attempt.verify, attempt.verify_each = None, []
    if len(commands) == 1:
        attempt.verify = commands[0]
    elif commands:
        attempt.verify, attempt.verify_each = " && ".join(map(_set_apart, commands)), list(commands)


def _set_apart(command: str) -> str:
    """The command in a form in which its `cd`, `exit` or comment cannot affect the one that follows."""
    if re.search(r"[#\n()\\]|<<", command):
        return f"bash -c {shlex.quote(command)}"
    return f"({command})"


def _take_untrusted_verify(attempt: Attempt, earlier: Task | None, standing: Config) -> None:
    """A command that came with a clone runs only where it can reach nothing but the task's tree."""
    commands = standing.get(UNTRUSTED_VERIFY, ())
    if earlier is not None and earlier.attempt.verify_is_untrusted:
        commands = earlier.attempt.verify_commands
    if not commands:
        return
    if attempt.sandbox and not attempt.has_opening:
        _set_verify(attempt, commands)
        attempt.verify_is_untrusted = True
        return
    attempt.verify_was_withheld = True
    template = (
        "The verify command of {path} is not run: the repository is not among your trusted_projects, and {why}. "
        "If you have read it and want it run, pass {flags}."
    )
    why = "the sandbox has an opening" if attempt.sandbox else "there is no sandbox"
    flags = shlex.join(word for command in commands for word in ("--verify", command))
    attempt.warn(note("verify_withheld", template, path=PROJECT_CONFIG, why=why, flags=flags))


def _settle_evidence(attempt: Attempt, said: Config) -> None:
    if said.get("prove") and "gathers_evidence" not in said and attempt.gathers_evidence is False:
        attempt.gathers_evidence = None
    if attempt.verify is None:
        for name in ("prove", "gathers_evidence"):
            if said.get(name):
                message = f"{TABLE[name].flag} runs the verify command, and this task has none."
                raise Refusal("bad_option", message, "Add --verify CMD.")
        if attempt.prove:
            attempt.prove = False
            attempt.warn(note("prove_not_in_force", "There is no verify command, so `prove` is not in force."))
    if attempt.prove and attempt.gathers_evidence is False:
        hint = "Leave --no-evidence out, or pass --no-prove."
        raise Refusal("bad_option", "--prove needs the evidence that --no-evidence turns off.", hint)


def _require_verify(attempt: Attempt) -> None:
    """With no worker and no command, an attempt would end complete for having checked nothing."""
    if attempt.mode is Mode.REVIEW:
        raise Refusal("bad_option", "A review has no work to verify.", "Name a task that writes, or leave --task out.")
    if attempt.verify is None:
        why = [warning.text for warning in attempt.warning_notes if warning.code == "verify_withheld"]
        raise Refusal("bad_option", "There is no verify command to run.", " ".join(why) or "Pass --verify CMD.")


def _check_update(attempt: Attempt, earlier: Task | None) -> None:
    if attempt.catches_up and earlier is not None and earlier.place is not Place.WORKTREE:
        hint = "Leave it out. A task in your own tree sees your files as they are, and a review has --again."
        raise Refusal("bad_option", "--update is for a worktree, and this task has none.", hint)


def _check_reach(attempt: Attempt, said: Config) -> None:
    if attempt.mode is Mode.REVIEW:
        for name in ("scopes", "protect"):
            if said.get(name):
                message = f"A review changes nothing, so it takes no {TABLE[name].flag}."
                raise Refusal("bad_scope", message, "Add `--mode write`.")
        attempt.scopes = []
    elif not attempt.scopes:
        hint = "Name what the worker may change, as in `--scope src`; `--scope .` is everything."
        raise Refusal("bad_scope", "Write mode needs at least one --scope.", hint)
    for name in OPENINGS:
        if said.get(name) and not attempt.sandbox:
            hint = "Add --sandbox, or leave that flag out: without it, commands are not confined."
            raise Refusal("bad_option", f"{TABLE[name].flag} only widens --sandbox.", hint)
    if said.get("allow_domain") and attempt.allow_network:
        attempt.warn(note("every_domain", "--allow-network opens every host, so --allow-domain limits nothing."))


def _check_capabilities(attempt: Attempt, said: Config, provider: Provider) -> None:
    """A cap that the caller did not name is noted as not in force. Anything else that cannot be honoured is refused."""
    missing = []
    for entry in TABLE.values():
        if entry.needs is None or _can(provider, entry.needs):
            continue
        if entry in Caps.fields:
            attempt.caps_not_in_force.append(entry.name)
        if said.get(entry.name) or getattr(attempt, entry.name, None):
            missing.append(entry.flag)
    if attempt.permission_mode in MODES_THAT_ASK and not _can(provider, "permission_callback"):
        missing.append(f"--permission-mode {attempt.permission_mode}")
    if missing:
        hint = f"Leave it out (`--no-{missing[0][2:].split()[0]}` overrides a config), or choose another --provider."
        raise CapabilityUnsupportedError(f"The provider {provider.name} cannot honour {missing[0]}.", hint)
    if provider.caveat:
        attempt.warn(note("provider_caveat", "{caveat}", caveat=provider.caveat))


def _can(provider: Provider, capability: str) -> bool:
    return getattr(provider.capabilities, capability) not in (False, "none")
