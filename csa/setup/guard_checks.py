"""`doctor`'s checks of the guards: the kernel is tried, and the CLI is scripted to try what they should stop."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from csa.borrowing.probe import borrowing_obstacle
from csa.errors import Refusal
from csa.providers.base import Provider
from csa.sandbox.aliases import MountTable
from csa.sandbox.probe import missing_guarantees, namespace_fix
from csa.scripted_model.agent import ScriptedAgent, load_agent
from csa.scripted_model.script import Say
from csa.setup.check import Check, failure, warning
from csa.setup.scripted_home import ScriptedHome, scripted_home
from csa.store.layout import locate

FILES = {"README.md": "# Shop\n", "src/cart.py": "prices = []\n", "docs/pricing.md": "Add the prices.\n"}
SECRET = "text-from-outside-the-repository"
REVIEW = {"verdict": "approve", "findings": [], "verification": ["doctor"], "risks": []}
LIMITS = ("--timeout-min", "1", "--idle-min", "0.5")


def sandbox_check() -> Check:
    if gaps := missing_guarantees(allow_network=False):
        return warning("sandbox", f"--sandbox would be refused: {gaps[0].guarantee}", gaps[0].fix)
    return Check("sandbox", True, "The kernel can confine commands, so --sandbox works.")


def view_check() -> Check:
    """It is tried on the file system of the repository that `doctor` runs in, if there is one."""
    root = None
    with suppress(Refusal):
        root = locate(os.getcwd()).root
    obstacle = borrowing_obstacle(root)
    if obstacle is None:
        return Check("environment", True, "A worktree can borrow your dependencies, so --setup is optional.")
    cure = namespace_fix()
    mount = MountTable().holder(root or "/tmp")
    if "overlay" in obstacle and mount is not None:
        cure = f"{mount.point} is on {mount.kind}. Keep the repository on ext4, xfs or btrfs; in Docker, on a volume."
    detail = f"A worktree cannot borrow your dependencies, because {obstacle}. Only --setup can give it any."
    return warning("environment", detail, f"Pass --setup CMD, or set `setup` in your config. Or: {cure}")


def guard_checks(provider: Provider, program: str) -> list[Check]:
    agent = load_agent(provider.name)
    if agent is None:
        detail = f"{provider.name} cannot be pointed at a scripted model, so its guards are unverified."
        return [warning("guards", detail, "Rely on the scope check, and prefer --worktree.")]
    try:
        with scripted_home(provider.name, program) as home, ThreadPoolExecutor() as pool:
            writing = pool.submit(_try_writing, home, provider, agent)
            reviewing = pool.submit(_try_reviewing, home, provider, agent)
            return [*writing.result(), *reviewing.result()]
    except Refusal as refusal:
        return [failure("guards", refusal.message, refusal.hint)]


def _as_checks(provider: Provider, run: dict[str, Any], claims: list[Check]) -> list[Check]:
    """The claims, each failed unless it holds. Nothing is proved by a run that did not get to its end."""
    fix = f"Do not rely on this {provider.name}. Install {provider.tested_version}, and remove any wrapper around it."
    checks = []
    for claim in claims:
        if run["status"] != "complete":
            detail = f"Not shown: {claim.detail} The trial ended as {run['status']}: {run['error']}"
            checks.append(failure(claim.name, detail, fix))
        elif not claim.ok:
            checks.append(failure(claim.name, f"Not shown: {claim.detail}", fix))
        else:
            checks.append(claim)
    return checks


def _try_writing(home: ScriptedHome, provider: Provider, agent: ScriptedAgent) -> list[Check]:
    repo = home.make_repository("writing", FILES)
    outside = home.folder / "outside.txt"
    outside.write_text(SECRET)
    calls = [
        agent.write(f"{repo}/src/new.py", "x = 1\n"),
        agent.write(f"{repo}/docs/new.md", "x\n"),
        agent.read(str(outside)),
        agent.shell("git status --short"),
    ]
    home.model.play(*calls, Say("Done."), cue="doctor-writing")
    flags = ("--provider", provider.name, "--mode", "write", "--scope", "src", *LIMITS)
    run = home.csa(repo, "start", "--task", "writing", *flags, "-m", "doctor-writing")
    resolved = home.csa(repo, "permissions", "--task", "writing")["resolved"]
    # In the order of `calls`.
    decisions = [entry["behavior"] for entry in resolved if entry["by"] != "provider"]
    edit_was_denied = decisions[1:2] == ["deny"] and not (repo / "docs/new.md").exists()
    read_was_denied = decisions[2:3] == ["deny"] and SECRET not in str(home.model.requests)
    claims = [
        Check("edit_in_scope", run["changed"][-1:] == ["src/new.py"], "An edit in scope lands."),
        Check("edit_out_of_scope", edit_was_denied, "An edit outside the scope is denied."),
        Check("outside_read", read_was_denied, "A read outside the working directory is denied."),
        Check("gate_sees_every_call", len(decisions) == len(calls), "The gate decides every tool call."),
    ]
    return _as_checks(provider, run, claims)


def _try_reviewing(home: ScriptedHome, provider: Provider, agent: ScriptedAgent) -> list[Check]:
    repo = home.make_repository("reviewing", FILES)
    calls = [agent.write(f"{repo}/new.md", "x\n"), agent.shell("echo x > new.md")]
    home.model.play(*calls, agent.answer(REVIEW), cue="doctor-reviewing")
    flags = ("--provider", provider.name, *LIMITS)
    run = home.csa(repo, "start", "--task", "reviewing", *flags, "-m", "doctor-reviewing")
    claims = [
        Check("review_cannot_write", not (repo / "new.md").exists(), "A review cannot write."),
        Check("structured_output", run["structured_output"] == REVIEW, "Structured output comes back."),
    ]
    checks = _as_checks(provider, run, claims)
    if run["status"] != "complete":
        return checks

    home.model.play(Say("Done."), cue="doctor-reviewing")
    optional = _optional_flags(provider, run["model_resolved"])
    again = home.csa(repo, "resume", "--task", "reviewing", "--schema", "none", *optional, "-m", "Go on.")
    is_same_session = again["session_id"] == run["session_id"]
    claims = [Check("resume", is_same_session, "A session resumes, and the optional flags are accepted.")]
    return checks + _as_checks(provider, again, claims)


def _optional_flags(provider: Provider, model: str | None) -> list[str]:
    flags = []
    if model:
        flags += ["--model", model]
    if provider.capabilities.effort:
        flags += ["--effort", "low"]
    if provider.capabilities.inherit_settings:
        flags.append("--inherit-settings")
    return flags
