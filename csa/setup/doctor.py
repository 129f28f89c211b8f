"""The checks of `doctor`, in the order of its report. The longer ones have modules of their own."""

import configparser
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from csa import __version__
from csa.errors import Refusal
from csa.providers.base import Provider
from csa.providers.find_program import ask_program, find_program, require_program
from csa.setup import skill
from csa.setup.check import Check, failure, warning
from csa.setup.guard_checks import guard_checks, sandbox_check, view_check
from csa.setup.mcp_check import mcp_check
from csa.setup.settings_check import settings_check
from csa.store.homes import state_homes, stray_trees
from csa.system.process import in_codex_sandbox
from csa.system.text import some
from csa.tasks.config import read_if_present, user_config_path
from csa.tasks.guards import CODEX_SANDBOX_FIXES
from csa.tasks.inputs import read_text
from csa.tasks.paths import linux_path
from csa.types.options import Options

OLDEST_GIT = (2, 34)
WINDOWS_SHELL = "/mnt/c/Windows/System32/cmd.exe"


def examine(provider: Provider) -> list[Check]:
    if in_codex_sandbox():
        return [failure("codex_sandbox", "This is Codex's sandbox, where no worker can live.", CODEX_SANDBOX_FIXES)]
    git = _git()
    try:
        program = require_program(provider)
    except Refusal as refusal:
        return [failure("binary", refusal.message, refusal.hint), git, *_optional_parts(provider)]
    with ThreadPoolExecutor() as pool:
        # The slowest part runs beside the others.
        guards = None
        if git.ok:
            guards = pool.submit(guard_checks, provider, program)
        checks = [_binary(provider, program), _login(provider, program), git]
        optional = list(_optional_parts(provider))
        if provider.capabilities.permission_callback != "none":
            checks.append(settings_check(provider, program))
        if guards is not None:
            checks += guards.result()
    return checks + optional


def _version(output: str) -> tuple[int, ...]:
    found = re.search(r"\d+(\.\d+)+", output)
    if found is None:
        return ()
    return tuple(map(int, found[0].split(".")))


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def _binary(provider: Provider, program: str) -> Check:
    version = _version(ask_program(program, "--version"))
    if not version:
        return failure("binary", f"{program} does not say its version.", provider.install_hint)
    if version < provider.oldest_version:
        detail = f"{program} is {_dotted(version)}, and csa needs {_dotted(provider.oldest_version)} or later."
        return failure("binary", detail, provider.install_hint)
    tested = "csa's support is unverified"
    if provider.tested_version:
        tested = f"csa is tested with {provider.tested_version}"
    return Check("binary", True, f"{program}, version {_dotted(version)} ({tested}).")


def _login(provider: Provider, program: str) -> Check:
    login = provider.login(program)
    if not login.ok:
        return failure("login", f"No credentials were found ({login.detail}).", provider.login_hint)
    return Check("login", True, f"Credentials are present ({login.detail}); no API call was made to try them.")


def _git() -> Check:
    program = find_program(["git"])
    version: tuple[int, ...] = ()
    if program is not None:
        version = _version(ask_program(program, "--version"))
    if version < OLDEST_GIT:
        detail = f"git is {_dotted(version) or 'missing'}, and csa needs {_dotted(OLDEST_GIT)} or later."
        return failure("git", detail, "Install a current git, as with `sudo apt-get install git`.")
    return Check("git", True, f"{program}, version {_dotted(version)}.")


def _optional_parts(provider: Provider) -> Iterator[Check]:
    if provider.capabilities.sandbox:
        yield sandbox_check()
    if provider.capabilities.browser:
        yield _browser(provider)
    yield view_check()
    yield from _stray_trees()
    yield _skill()
    yield mcp_check()
    if os.environ.get("WSL_DISTRO_NAME"):
        yield _wsl_idle_shutdown()


def _stray_trees() -> Iterator[Check]:
    folders = [state_homes()]
    with suppress(Refusal):
        if worktree_root := read_if_present(user_config_path()).get("worktree_root"):
            folders.append(linux_path(worktree_root))
    stray: dict[str, str] = {}
    for folder in folders:
        with suppress(OSError):
            stray.update(stray_trees(folder))
    if stray:
        named = some([f"{tree} (from {root})" for tree, root in stray.items()], limit=20)
        fix = "If the repository has moved, run `csa diff --task ID` in it. Else take what you need, and delete them."
        yield warning("trees", f"These trees belong to a task or a repository that is gone: {named}.", fix)


def _browser(provider: Provider) -> Check:
    try:
        provider.check(Options(browser=True), None)
    except Refusal as refusal:
        return warning("browser", refusal.message, refusal.hint)
    return Check("browser", True, "A browser and a way to start its server were found; neither was started.")


def _skill() -> Check:
    folder = skill.default_folder()
    installed = skill.installed_version(folder)
    if installed is None:
        return warning("skill", f"The Codex skill is not installed at {folder}.", "Run `csa install`.")
    version, is_current = installed
    if not is_current:
        return warning("skill", f"The skill ({version}) differs from this csa ({__version__}).", "Run `csa install`.")
    if others := skill.other_copies(folder):
        return warning(
            "skill", f"There is a second copy at {others[0]}, so Codex loads neither.", "Remove one of them."
        )
    return Check("skill", True, f"{folder}, version {version}.")


def _wsl_idle_shutdown() -> Check:
    fix = "In %UserProfile%\\.wslconfig, put `instanceIdleTimeout=-1` under `[general]`; then run `wsl --shutdown`."
    profile = os.environ.get("USERPROFILE") or ask_program(WINDOWS_SHELL, "/c", "echo %USERPROFILE%").strip()
    settings = configparser.ConfigParser(strict=False, interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        path = Path(linux_path(profile), ".wslconfig")
        settings.read_string(read_text(str(path), "config", 1 << 20).lower())
    except (Refusal, configparser.Error):
        return warning("wsl_idle_shutdown", "No .wslconfig could be read, so WSL may stop a detached run.", fix)
    if settings.get("general", "instanceidletimeout", fallback="") != "-1":
        return warning("wsl_idle_shutdown", "WSL stops an idle distro, and a detached run with it.", fix)
    return Check("wsl_idle_shutdown", True, "WSL keeps the distro up when it is idle.")
