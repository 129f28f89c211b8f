"""`install --mcp` on configs as people save them, and `doctor`'s check of the result."""

import json
import os
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csa.errors import Refusal
from csa.setup import mcp_config
from csa.setup.mcp_check import mcp_check
from csa.setup.toml_text import statements, strings_in, written
from tests.support.repos import write
from tests.support.tools import PROJECT
from tests.support.users import ORDINARY

# An independent reader. Under Python 3.10, pytest brings it.
if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ARGV = ["/usr/bin/python3", '/home/zoë/my "skills"/csa.py', "mcp"]
PLAIN = '# Mine.\nmodel = "gpt-5.5"  # the usual\n\n[mcp_servers.other]\ncommand = "other"\nargs = [\n  "]", # [\n]\n'
CONFIGS = {
    "empty": "",
    "plain": PLAIN,
    "no last newline": PLAIN + "# the end",
    "windows": PLAIN.replace("\n", "\r\n"),
    "mixed endings": PLAIN.replace("\n", "\r\n", 2),
    "byte order mark": "\ufeff" + PLAIN,
    "a schema line": "#:schema ./config.json\n[tui]\nx = 1\n",
    "dotted servers": 'mcp_servers.other.command = "other"\n',
    "a parent table": '[mcp_servers]\nother = { command = "other", args = ["#"] }\n',
    "only an approval": '[mcp_servers.csa.tools.review]\napproval_mode = "approve"\n',
    "commented out": '# [mcp_servers.csa]\n# command = "old"\n',
    "inside a text": 'notes = \'\'\'\n[mcp_servers.csa]\nit\'s \\\'\'\'\nmore = """\n[mcp_servers.csa]\n\\""" """"\n',
    "odd keys": "[ projects . \"/home/zoë/a.b\" ]\n'trust level' = 1979-05-27 07:32:00\n[[hooks]]\nx = [[1], [2]]\n",
}


def parsed(text):
    return tomllib.loads(text.removeprefix("\ufeff"))


def without_grace(text):
    """Less the one line that does not go at the end."""
    line = re.escape(mcp_config.GRACE_LINE)
    return re.sub(rf"\r?\n{line}|{line}\r?\n", "", text, count=1)


@pytest.mark.parametrize("case", CONFIGS)
def test_the_entry_is_added_once_and_nothing_else_changes(case):
    before = CONFIGS[case]
    after = mcp_config.with_server(before, ARGV, ["A", "B"])
    assert without_grace(after).startswith(before) and mcp_config.with_server(after, ARGV, ["B", "A"]) == after
    entry = parsed(after)["mcp_servers"]["csa"]
    assert [entry["command"], *entry["args"]] == ARGV and entry["env_vars"] == ["A", "B"]
    assert entry["tool_timeout_sec"] > 3600 and "approv" not in without_grace(after).removeprefix(before)
    assert parsed(after)[mcp_config.GRACE_KEY] >= 10_000 and entry["supports_parallel_tool_calls"] is True
    moved = mcp_config.with_server(after, ["python3", "/new.py", "mcp"], ["C"])
    assert without_grace(moved).startswith(before)
    assert parsed(moved)["mcp_servers"]["csa"]["env_vars"] == ["C", "A", "B"]
    assert case != "windows" or moved.count("\n") == moved.count("\r\n")


def test_an_entry_of_an_earlier_release_gains_the_new_keys_and_the_user_s_values_stay():
    entry = f"[mcp_servers.csa]  # mine\ncommand = {written(ARGV[0])}\nargs = {written(ARGV[1:])}\n"
    released = f"{PLAIN}\n{mcp_config.BEGIN}\n{entry}tool_timeout_sec = 600\nomit_tools_from = []\n{mcp_config.END}\n"
    updated = mcp_config.with_server(released, ARGV, [])
    added = [line for line in updated.splitlines() if line not in released.splitlines()]
    assert [line for line in updated.splitlines() if line not in added] == released.splitlines()
    assert len(added) == 3 and parsed(updated)["mcp_servers"]["csa"]["supports_parallel_tool_calls"]
    tuned = updated.replace("30000", "2500").replace("calls = true", "calls = false")
    assert parsed(tuned)[mcp_config.GRACE_KEY] == 2500 and mcp_config.with_server(tuned, ARGV, []) == tuned


def test_an_update_keeps_what_was_put_between_the_marks():
    added = 'enabled = true\n\n[mcp_servers.csa.tools.review]\napproval_mode = "approve"\n\n[projects."/a"]\nargs = 1\n'
    edited = mcp_config.with_server(PLAIN, ARGV, ["A"]).replace(mcp_config.END, added + mcp_config.END)
    edited = edited.replace("86400", "600  # enough").replace('"A",', "'MINE', \"A\"  # for the tests")
    updated = mcp_config.with_server(edited, [ARGV[0], "/new.py", "mcp"], ["A"])
    assert updated == edited.replace(written(ARGV[1]), '"/new.py"')
    repaired = mcp_config.with_server(edited.replace("tool_timeout_sec", "# "), ARGV, ["A"])
    assert parsed(repaired)["mcp_servers"]["csa"]["tool_timeout_sec"] == 86400
    unmarked = edited.replace(mcp_config.BEGIN, "")
    assert mcp_config.with_server(unmarked, ARGV, ["A"]) == unmarked


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ('[mcp_servers.csa]\ncommand = "mine"\n', "already has"),
        ("[ mcp_servers . 'csa' ]\nurl = 'http://localhost'\n", "already has"),
        ('[mcp_servers]\ncsa = { command = "mine" }\n', "already has"),
        ('mcp_servers.csa.command = "mine"\n', "already has"),
        ('mcp_servers = { other = { command = "x" } }\n', "inline table"),
        ('a = 1\nb = "open\n', "line 2"),
        ('a = """open\n', "line 1"),
        ("a = [1,\n", "line 1"),
        ("# Old line ends.\ra = 1\r", "line 1"),
        ("a = 1\nb =\u00a0true\n", "line 2"),
        ("a = \u201ccurly\u201d\n", "line 1"),
        ("a = 1\n<<<<<<< HEAD\n", "line 2"),
    ],
)
def test_a_config_with_no_room_for_the_entry_is_refused(config, named):
    with pytest.raises(Refusal, match=named):
        mcp_config.with_server(config, ARGV, [])


@settings(max_examples=100)
@given(st.lists(st.text(), min_size=1, max_size=3))
def test_any_text_is_written_and_read_back(texts):
    document = f"a = {written(texts)} # '\nb = 1"
    assert tomllib.loads(document)["a"] == strings_in(statements(document)[0].value) == texts


def test_install_keeps_the_file_s_link_and_mode_and_writes_no_secret(world):
    real, link = world.folder / "dotfiles/codex.toml", world.home / ".codex/config.toml"
    write(real.parent, {real.name: PLAIN})
    real.chmod(0o640)
    link.parent.mkdir()
    link.symlink_to(real)
    world.env.update(GEMINI_API_KEY="a-secret", HTTPS_PROXY="http://a-secret@localhost:1")
    assert world.csa("install")["mcp"] is None and real.read_text() == PLAIN
    assert world.csa("install", "--mcp")["mcp"] == {"config": str(link), "changed": True}
    once = real.read_text()
    assert not world.csa("install", "--mcp")["mcp"]["changed"] and real.read_text() == once
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640 and "a-secret" not in once
    names = parsed(once)["mcp_servers"]["csa"]["env_vars"]
    assert {"GEMINI_API_KEY", "HTTPS_PROXY", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"} <= set(names)

    real.write_text(PLAIN)
    real.chmod(0o440)
    assert world.refusal("install", "--mcp", prefix=ORDINARY)["code"] == "not_writable" and real.read_text() == PLAIN
    real.chmod(0o640)
    real.write_text(PLAIN, encoding="utf-16")
    assert "not UTF-8" in world.refusal("install", "--mcp")["error"] and real.read_text("utf-16") == PLAIN
    assert os.listdir(real.parent) == [real.name]


def test_in_wsl_install_also_prints_the_form_for_windows(world):
    assert "wsl.exe" not in world.text("install", "--mcp")
    world.env["WSL_DISTRO_NAME"] = "Ubuntu-22.04"
    told = world.text("install")
    assert "untested" in told and r"%UserProfile%\.codex\skills\claude-subagents" in told
    assert r"\\wsl.localhost\Ubuntu-22.04" + str(world.home).replace("/", "\\") in told
    skill = world.home / ".codex/skills/claude-subagents"
    pages = (skill / "SKILL.md").read_text() + (skill / "references/recipes.md").read_text()
    assert (PROJECT / "SKILL.md").stat().st_size < 4500
    assert set(re.findall(r"wsl\.exe -d ([\w.-]+)", pages)) == {"Ubuntu-22.04"} and mcp_config.GRACE_KEY in told
    entry = parsed(world.csa("install")["windows"]["mcp_entry"])["mcp_servers"]["csa"]
    here = parsed((world.home / ".codex/config.toml").read_text())["mcp_servers"]["csa"]
    assert [entry["command"], *entry["args"]] == ["wsl.exe", "-d", "Ubuntu-22.04", "-e", here["command"], *here["args"]]


def test_doctor_starts_the_configured_server_and_calls_it(in_process):
    def check_with(config):
        path.write_text(config)
        found = mcp_check()
        return found.ok, found.warning, found.detail

    path = in_process.home / ".codex/config.toml"
    assert mcp_check().warning and "install --mcp" in mcp_check().fix
    in_process.csa("install", "--mcp")
    good = path.read_text()
    assert check_with(good) == (True, False, "The configured MCP server starts, lists 11 tools and answers a call.")
    for broken, named in [
        (good.replace("csa.py", "gone.py"), "gone.py"),
        (good.replace("python3", "gone3"), "gone3"),
        (good + '[mcp_servers.csa.env]\nCSA_RUN = "x"\n', "inside a csa run"),
        (good + 'env = { "CSA_RUN" = "x" }\n', "inside a csa run"),
        (f'[mcp_servers.csa]\ncommand = {json.dumps(sys.executable)}\nargs = ["-c", "print(1)"]\n', "not the answers"),
    ]:
        ok, _, detail = check_with(broken)
        assert not ok and named in detail
    for weak, named in [
        (good + "enabled = false\n", "switched off"),
        (good.replace("tool_timeout_sec", "# "), "300 s"),
        (good.replace(mcp_config.GRACE_KEY, "# "), "over a second"),
        (good.replace("supports_parallel", "# "), "one at a time"),
        (good.replace('"ANTHROPIC_API_KEY",', ""), "ANTHROPIC_API_KEY"),
    ]:
        ok, warning, detail = check_with(weak)
        assert ok and warning and named in detail
