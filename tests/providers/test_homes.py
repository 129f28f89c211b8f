"""The user's own notes, skills and shell, on each provider."""

import re
import shutil

import pytest

from csa.providers.find_program import find_program, path_for
from csa.providers.terminal_path import _remembered, terminal_path
from tests.providers.stage import FULL_AUTO, gated, only, providers
from tests.support.homes import executable, own_mounts, zsh
from tests.support.repos import write
from tests.support.world import PROSE, WRITE_SRC

SKILLS = {"claude": ".claude/skills", "codex": ".agents/skills", "pi": ".pi/agent/skills"}
NOTES = {"claude": ".claude/CLAUDE.md", "codex": ".codex/AGENTS.md", "pi": ".pi/agent/AGENTS.md"}


@only(*SKILLS)
def test_the_user_s_notes_arrive_and_a_linked_skill_reads_its_own_files_only(stage):
    skill = {"SKILL.md": "---\nname: mine\ndescription: Mine.\n---\nRead more.md.", "more.md": "skill-detail"}
    write(stage.home / "dotfiles/mine", skill)
    write(stage.home, {"dotfiles/other": "not-a-skill", NOTES[stage.provider]: "users-memo"})
    link = stage.home / SKILLS[stage.provider] / "mine"
    link.parent.mkdir(parents=True)
    link.symlink_to(stage.home / "dotfiles/mine")
    stage.model.play(stage.agent.read(str(link / "more.md")), stage.agent.read(str(stage.home / "dotfiles/other")))
    assert stage.start(*PROSE)["denials"] == 1
    assert "skill-detail" in stage.heard() and "users-memo" in stage.heard() and "not-a-skill" not in stage.heard()


@only("codex", "opencode", "pi")
def test_each_folder_gives_the_notes_that_the_cli_prefers_unless_they_are_forbidden(stage):
    names = ("CLAUDE.md", "src/AGENTS.md", "src/AGENTS.override.md", "src/pkg/AGENTS.md")
    write(stage.repo, {name: f"memo<{name}>" for name in names})
    write(stage.home, {".pi/agent/APPEND_SYSTEM.md": "memo<appended>"})
    stage.configure(rules=[{"result": "block", "kind": "file_read", "match": "src/pkg/AGENTS.md"}])
    if stage.provider == "codex":
        config = stage.home / ".codex/config.toml"
        unused = '[profiles.other]\ndeveloper_instructions = "memo<profile>"\n'
        config.write_text(f'project_doc_fallback_filenames = ["CLAUDE.md"]\n{config.read_text()}{unused}')
    assert stage.start(*PROSE, "--cwd", "src/pkg")["status"] == "complete"
    expected = {
        "codex": {"CLAUDE.md", "src/AGENTS.override.md"},
        "opencode": {"CLAUDE.md", "src/AGENTS.md"},
        "pi": {"CLAUDE.md", "src/AGENTS.override.md", "appended"},
    }
    assert set(re.findall("memo<(.*?)>", stage.heard())) == expected[stage.provider]


@providers(gated)
def test_commands_run_in_a_plain_bash_with_the_terminal_s_and_the_project_s_path(stage):
    executable(stage.home / "tools/mytool", "#!/bin/sh\necho tool-ran\n")
    habits = "alias cp='cp -i'\nls() { echo habit; }\nset -o noclobber\n"
    write(stage.home, {".zshrc": f"{habits}PATH=~/tools:$PATH\n", ".zshenv": habits, ".bashrc": habits})
    stage.env["SHELL"] = zsh()
    # Codex takes the shell from the user's account, or from the call.
    call = stage.agent.shell(
        "cp README.md src/app.py; ls docs > src/o; (mytool; projects-tool) >> src/o; "
        'echo "${BASH_VERSION:+bash}$RUST_LOG" >> src/o'
    )
    if stage.provider == "codex":
        call.input["shell"] = zsh()
    write(stage.repo, {"src/o": "old", ".venv/pyvenv.cfg": "", ".venv/.gitignore": "*"})
    executable(stage.repo / ".venv/bin/projects-tool", '#!/bin/sh\necho "${VIRTUAL_ENV##*/}"\n')
    stage.use_program(f'#!/bin/sh\necho "$PATH $VIRTUAL_ENV" >> {stage.folder}/own\nexec {stage.provider} "$@"\n')
    stage.model.play(call)
    assert stage.start(*WRITE_SRC, *FULL_AUTO)["status"] == "complete"
    assert (stage.repo / "src/app.py").read_text() == "# shop\n"
    assert (stage.repo / "src/o").read_text() == "guide.md\ntool-ran\n.venv\nbash\n"
    assert ".venv" not in (stage.folder / "own").read_text(), "the agent itself is not confined"


@only("codex")
def test_a_login_shell_of_zsh_does_not_change_what_a_command_means(stage):
    passwd = stage.folder / "passwd"
    passwd.write_text(f"root:x:0:0::{stage.home}:{zsh()}\n")
    config = stage.home / ".codex/config.toml"
    config.write_text('developer_instructions = """\nIt\'s "mine".\nusers-rule"""\n' + config.read_text())
    stage.model.play(stage.agent.shell("cd src && echo x >! ../README.md"))
    run = stage.start(*WRITE_SRC, prefix=own_mounts(f"mount --bind {passwd} /etc/passwd"))
    assert (run["status"], run["changed"]) == ("complete", ["src/!"])
    assert "zsh" in stage.heard() and "users-rule" in stage.heard()


@pytest.mark.parametrize(
    "folder", [".local/share/mise/installs/agent/2.1.0", ".asdf/installs/nodejs/22.1.0/bin", ".nodenv/shims"]
)
def test_a_program_is_found_under_a_version_manager(home, folder):
    program = executable(home / folder / "some-agent", "#!/bin/sh\n")
    assert find_program(["some-agent"]) == str(program)


def test_the_rc_files_are_run_once_and_their_folders_follow_the_caller_s_own(home, monkeypatch):
    program = executable(home / "tools/some-agent", "#!/bin/sh\n")
    rc = 'case $- in *i*) ;; *) return ;; esac\necho Welcome; echo >> ~/ran\nPATH="$HOME/tools:.:$PATH"\n'
    write(home, {".bashrc": rc})
    monkeypatch.setenv("SHELL", shutil.which("bash"))
    monkeypatch.setenv("PATH", "/my/venv:/usr/bin")
    assert find_program(["some-agent"]) == str(program)
    assert path_for("/usr/bin/env").startswith(f"/my/venv:{home}/tools:/usr/bin")
    _remembered.cache_clear()
    assert str(program.parent) in path_for("/usr/bin/env") and (home / "ran").read_text() == "\n"


def test_an_rc_file_that_hangs_is_given_up_on(home, monkeypatch):
    write(home, {".bashrc": "touch ~/started; sleep 600\n", ".profile": ""})
    monkeypatch.setenv("SHELL", shutil.which("bash"))
    monkeypatch.setattr("csa.providers.terminal_path.SECONDS_TO_ANSWER", 1.5)
    assert terminal_path() == [] and (home / "started").exists()
