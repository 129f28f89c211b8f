"""A program written against the Python API of 0.1.0 keeps working."""

import inspect

import pytest

import csa

FIELDS = {
    "Capabilities": "permission_callback rewrites_input steering reports_cost counts_turns enforces_caps effort "
    "browser sandbox inherit_settings",
    "CapabilityUnsupportedError": "message hint",
    "Event": "type request policy rule mode behavior by text result",
    "FileChange": "path action",
    "PermissionRequest": "id kind title tool command cwd changes paths raw",
    "PermissionResponse": "behavior scope message updated_input",
    "Refusal": "code message hint",
    "Result": "task status reason error hint text structured_output changed out_of_scope denials cost_usd record",
}
METHODS = {
    "on": "event listener",
    "start": "prompt",
    "wait": "timeout",
    "run": "prompt",
    "respond": "request_id response",
    "send": "text",
    "set_permission_mode": "mode",
    "cancel": "",
    "close": "",
}
DEFAULT_ARGUMENTS = {
    **dict.fromkeys(["task", "scopes", "permission_mode", "on_permission_request", "schema", "verify", "sandbox"]),
    **dict.fromkeys(["model", "effort", "max_turns", "budget_usd", "timeout_min", "idle_min"]),
    **dict.fromkeys(["worktree", "include_dirty", "browser", "inherit_settings", "allow_network"], False),
    **dict.fromkeys(["rules", "allow_bash", "allow_write"], ()),
    "mode": "write",
    "allow_windows_fs": False,
}


def test_every_name_is_still_exported():
    assert {*FIELDS, "Session", "create_agent"} <= set(csa.__all__)
    assert [getattr(csa, name).__name__ for name in csa.__all__] == csa.__all__


@pytest.mark.parametrize("name", FIELDS)
def test_a_class_takes_its_fields_in_order_and_by_name(name):
    fields = FIELDS[name].split()
    for made in (getattr(csa, name)(*fields), getattr(csa, name)(**{field: field for field in fields})):
        assert [getattr(made, field) for field in fields] == fields


@pytest.mark.parametrize("name", METHODS)
def test_a_session_s_method_takes_its_arguments_in_order_and_by_name(name):
    names, signature = METHODS[name].split(), inspect.signature(getattr(csa.Session, name))
    assert signature.bind(None, *names).arguments == {"self": None, **{name: name for name in names}}
    assert signature.bind(None, **{name: name for name in names}).args == (None, *names)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"mode": "review", "scopes": [], "schema": "none"},
        {"worktree": True, "include_dirty": True, "scopes": ("src",), "allow_bash": ("make",), "verify": "make"},
        {"model": "sonnet", "effort": "low", "max_turns": 3, "budget_usd": 1, "timeout_min": 0.5, "idle_min": 2},
        {"rules": [{"result": "block", "kind": "shell"}], "permission_mode": "auto", "schema": {"type": "object"}},
    ],
)
def test_create_agent_takes_all_of_its_arguments(in_process, changes):
    session = csa.create_agent("claude", cwd=in_process.repo, **{**DEFAULT_ARGUMENTS, **changes})
    assert isinstance(session, csa.Session) and session.task.startswith("agent-") and session.capabilities.steering


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ((), {}),
        (("allow",), {"updatedInput": {}}),
        (("allow",), {"behavior": "deny"}),
        (("allow", "once", None, None, "extra"), {}),
    ],
)
def test_a_response_with_the_wrong_arguments_is_a_type_error(values, named):
    with pytest.raises(TypeError):
        csa.PermissionResponse(*values, **named)
