"""The skill's Windows commands, through the real PowerShell to a stand-in for `wsl.exe`."""

import re
import subprocess
import sys

import pytest

from csa.errors import Refusal
from csa.scripted_model.script import bash, outcome
from csa.tasks.paths import linux_path
from tests.support.repos import write
from tests.support.tools import TOOLS, unavailable
from tests.support.world import DEADLINE_SECONDS

# Like the real one with -e, it runs no shell.
WSL = f"""#!/bin/sh
[ "$1 $2 $3 $4" = "-d Ubuntu -e python3" ] || exit 9
shift 4
WSL_DISTRO_NAME=Ubuntu exec {sys.executable} "$@"
"""


@pytest.mark.parametrize("mode", ["Standard", "Legacy"])
def test_the_skill_s_commands_arrive_whole(world, mode):
    pwsh = TOOLS / "powershell/bin/pwsh"
    if not pwsh.exists():
        unavailable("PowerShell is not installed; .ci/run installs it")
    write(world.folder / "bin", {"wsl.exe": WSL, "pytest": '#!/bin/sh\n[ "$*" = -q ]\n'})
    for program in (world.folder / "bin").iterdir():
        program.chmod(0o755)
    world.csa("install")
    skill = world.home / ".codex/skills/claude-subagents"
    pages = (skill / "SKILL.md").read_text() + (skill / "references/recipes.md").read_text()
    commands = "".join(re.findall(r"^```powershell\n(.*?)^```", pages, re.MULTILINE | re.DOTALL))
    commands = commands.replace("/home/you/repo", str(world.repo))
    commands = commands.replace("\\home\\you\\repo", str(world.repo).replace("/", "\\"))
    write(world.folder, {"skill.ps1": f"$PSNativeCommandArgumentPassing = '{mode}'\n{commands}exit $LASTEXITCODE\n"})
    environment = {
        **world.env,
        "PATH": f"{world.folder}/bin:{world.env['PATH']}",
        "TMPDIR": str(world.folder),
        "DOTNET_ROOT": str(TOOLS / "powershell/lib/dotnet"),
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
    }
    world.model.play(bash("echo new > src/new.py"), outcome())
    argv = [pwsh, "-NoProfile", "-NonInteractive", "-File", world.folder / "skill.ps1"]
    done = subprocess.run(argv, cwd="/", env=environment, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "fix-auth: complete" in done.stdout and (world.repo / "src/new.py").exists()
    prompt = (world.runs / "fix-auth/a1/prompt.md").read_text()
    assert prompt.strip() == """Don't accept expired tokens. Return "expired" for them."""


def test_long_windows_paths(monkeypatch):
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    for written in (
        r"\\?\UNC\wsl.localhost\Ubuntu\home\a b",
        r"\\?\unc\WSL$\ubuntu\home\a b",
        r"\?\UNC\wsl.localhost\Ubuntu\home\a b",
        "//?/UNC/wsl.localhost/Ubuntu/home/a b",
    ):
        assert linux_path(written) == "/home/a b"
    assert linux_path(r"\\?\C:\Users\me") == "/mnt/c/Users/me"
    assert linux_path("/?/odd") == "/?/odd"
    with pytest.raises(Refusal, match="in the distro Debian"):
        linux_path(r"\\?\UNC\wsl.localhost\Debian\home")
