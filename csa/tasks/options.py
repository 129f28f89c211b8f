"""An attempt's options, from what the caller said, the config files and the last attempt.

For a new task the order is: the caller, `--policy`, the repository's config, the user's, and the defaults. Lists add
up. A resume starts from the last attempt instead of the config files. What its `--policy` says replaces what was there,
and so does a flag, except that a repeatable flag adds to its list.
"""

import os
from collections.abc import Mapping

from csa.errors import CapabilityUnsupportedError, Refusal
from csa.git.queries import submodule_containing
from csa.providers import load_provider
from csa.providers.base import Provider
from csa.scope import contains, is_internal
from csa.store.layout import Location
from csa.tasks.choices import Choices
from csa.tasks.config import Config, merged, read_config, standing_config
from csa.tasks.inputs import checked_schema, read_object
from csa.tasks.paths import linux_path
from csa.types.options import TABLE, CallOptions, Caps, Mode, Options
from csa.types.permission import PermissionMode
from csa.types.record import Record
from csa.types.task import Attempt, Task

MODES_THAT_ASK = (PermissionMode.ASK, PermissionMode.ACCEPT_EDITS, PermissionMode.AUTO)
# Naming a handler outranks a config or an earlier attempt that has one of these.
MODES_THAT_BYPASS_A_HANDLER = (PermissionMode.DONT_ASK, PermissionMode.FULL_AUTO)
# A config's value for these is meant for one provider, or for a task that writes.
FOR_ONE_PROVIDER = ("model", "effort")
FOR_WRITERS = ("verify", "rounds", "reviewer")


class AttemptPlan(Record):
    """An attempt with its options settled and checked."""

    attempt: Attempt
    call: CallOptions
    provider: Provider


def plan_attempt(choices: Choices, earlier: Task | None, where: Location) -> AttemptPlan:
    """Settles every option. Paths are relative to `where`, and `earlier` is the task that is being resumed."""
    warnings: list[str] = []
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
    attempt.config_rules, attempt.warnings = config_rules, warnings
    if attempt.wake:
        from csa.providers.codex.wake import calling_thread

        attempt.thread = choices.thread or calling_thread() or attempt.thread
    call = call_options(values)
    provider = load_provider(call.provider)
    _check_reach(attempt, said)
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
    # A config can still confine a task that has begun.
    values["sandbox"] = last.sandbox or standing.get("sandbox", False)
    reread = {key: value for key, value in standing.items() if key in TABLE and TABLE[key].reread}
    return merged(reread, values)


def _applicable(config: Config, choices: Choices) -> Config:
    """A config's values are defaults for flags, so each counts only where its flag would make sense."""
    chosen = {**choices.defaults, **choices.said}
    its_provider = config.get("provider", CallOptions.provider)
    applicable = {key: value for key, value in config.items() if key in TABLE and choices.verb in TABLE[key].verbs}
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
    attempt.allow_bash = [prefix.strip() for prefix in attempt.allow_bash]
    for field in Options.fields:
        if field.type == list[str]:
            setattr(attempt, field.name, list(dict.fromkeys(getattr(attempt, field.name))))
    return attempt


def _check_reach(attempt: Attempt, said: Config) -> None:
    if attempt.mode is Mode.REVIEW:
        if said.get("scopes"):
            raise Refusal("bad_scope", "A review changes nothing, so it takes no --scope.", "Add `--mode write`.")
        attempt.scopes = []
    elif not attempt.scopes:
        hint = "Name what the worker may change, as in `--scope src`; `--scope .` is everything."
        raise Refusal("bad_scope", "Write mode needs at least one --scope.", hint)
    if not attempt.sandbox and (said.get("allow_write") or said.get("allow_network")):
        hint = "Add --sandbox, or leave these flags out: without it, commands are not confined."
        raise Refusal("bad_option", "--allow-write and --allow-network only widen --sandbox.", hint)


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
        attempt.warnings.append(provider.caveat)


def _can(provider: Provider, capability: str) -> bool:
    return getattr(provider.capabilities, capability) not in (False, "none")


def resolve_scope(text: str, tree: str, workdir: str) -> str:
    if not text.strip():
        raise Refusal("bad_scope", "A scope is empty.", "Name a file or folder, or pass `--scope .` for all.")
    path = os.path.join(workdir, linux_path(text))
    if not os.path.lexists(path):
        path = os.path.join(workdir, linux_path(text).replace("\\", "/"))
    if "*" in text and not os.path.lexists(path):
        hint = "Name the folder or each file, as in `--scope src`."
        raise Refusal("bad_scope", f"Scopes are literal paths, and nothing is named {text}.", hint)
    # Edits are judged where they really land, so a link stands for its target.
    real = os.path.realpath(path)
    if not contains(tree, real):
        raise Refusal("bad_scope", f"The scope {text} is outside {tree}.", "Name a path inside the repository.")
    scope = os.path.relpath(real, tree)
    if is_internal(scope):
        raise Refusal("bad_scope", f"The scope {text} belongs to git or to csa.", "Name a path of the project's own.")
    if submodule := submodule_containing(tree, scope):
        message = f"The scope {text} is inside the submodule {submodule}."
        raise Refusal("bad_scope", message, "Pass the submodule as --cwd instead.")
    return scope
