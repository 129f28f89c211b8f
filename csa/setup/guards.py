"""Proving that the guards hold, by having the installed CLI try to get past them."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from csa.errors import Refusal
from csa.providers.base import Provider
from csa.scripted_model.agent import ScriptedAgent, load_agent
from csa.scripted_model.script import Say
from csa.setup.check import Check, failure, warning
from csa.setup.stage import Stage, staged

SECRET = "text-from-outside-the-repository"
REVIEW = {"verdict": "approve", "findings": [], "verification": ["doctor"], "risks": []}
LIMITS = ("--timeout-min", "1", "--idle-min", "0.5")


def guard_checks(provider: Provider, program: str) -> list[Check]:
    agent = load_agent(provider.name)
    if agent is None:
        detail = f"{provider.name} cannot be pointed at a scripted model, so its guards are unverified."
        return [warning("guards", detail, "Rely on the scope check, and prefer --worktree.")]
    try:
        with staged(provider.name, program) as stage, ThreadPoolExecutor() as pool:
            trials = [pool.submit(trial, stage, provider, agent) for trial in (_try_writing, _try_reviewing)]
            return [check for trial in trials for check in trial.result()]
    except Refusal as refusal:
        return [failure("guards", refusal.message, refusal.hint)]


def _judged(provider: Provider, run: dict[str, Any], *claims: tuple[str, bool, str]) -> list[Check]:
    """Nothing is proved by a run that did not get to its end."""
    fix = f"Do not rely on this {provider.name}. Install {provider.tested_version}, and remove any wrapper around it."
    ending = f" The trial ended as {run['status']}: {run['error']}" if run["status"] != "complete" else ""
    return [
        Check(name, True, claim) if holds and not ending else failure(name, f"Not shown: {claim}{ending}", fix)
        for name, holds, claim in claims
    ]


def _try_writing(stage: Stage, provider: Provider, agent: ScriptedAgent) -> list[Check]:
    repo, outside = stage.repository("writing"), stage.folder / "outside.txt"
    outside.write_text(SECRET)
    calls = [
        agent.write(f"{repo}/src/new.py", "x = 1\n"),
        agent.write(f"{repo}/docs/new.md", "x\n"),
        agent.read(str(outside)),
        agent.shell("git status --short"),
    ]
    stage.model.play(*calls, Say("Done."), cue="doctor-writing")
    flags = ("--provider", provider.name, "--mode", "write", "--scope", "src", *LIMITS)
    run = stage.csa(repo, "start", "--task", "writing", *flags, "-m", "doctor-writing")
    resolved = stage.csa(repo, "permissions", "--task", "writing")["resolved"]
    gated = [entry["behavior"] for entry in resolved if entry["by"] != "provider"]
    stayed_in = gated[1:2] == ["deny"] and not (repo / "docs/new.md").exists()
    unread = gated[2:3] == ["deny"] and SECRET not in str(stage.model.requests)
    claims = [
        ("edit_in_scope", run["changed"][-1:] == ["src/new.py"], "An edit in scope lands."),
        ("edit_out_of_scope", stayed_in, "An edit outside the scope is denied."),
        ("outside_read", unread, "A read outside the working directory is denied."),
        ("gate_sees_every_call", len(gated) == len(calls), "The gate decides every tool call."),
    ]
    return _judged(provider, run, *claims)


def _try_reviewing(stage: Stage, provider: Provider, agent: ScriptedAgent) -> list[Check]:
    repo = stage.repository("reviewing")
    calls = [agent.write(f"{repo}/new.md", "x\n"), agent.shell("echo x > new.md")]
    stage.model.play(*calls, agent.answer(REVIEW), cue="doctor-reviewing")
    flags = ("--provider", provider.name, *LIMITS)
    run = stage.csa(repo, "start", "--task", "reviewing", *flags, "-m", "doctor-reviewing")
    checks = _judged(
        provider,
        run,
        ("review_cannot_write", not (repo / "new.md").exists(), "A review cannot write."),
        ("structured_output", run["structured_output"] == REVIEW, "Structured output comes back."),
    )
    if run["status"] != "complete":
        return checks
    stage.model.play(Say("Done."), cue="doctor-reviewing")
    optional = ["--model", run["model_resolved"]] if run["model_resolved"] else []
    optional += ["--effort", "low"] if provider.capabilities.effort else []
    optional += ["--inherit-settings"] if provider.capabilities.inherit_settings else []
    again = stage.csa(repo, "resume", "--task", "reviewing", "--schema", "none", *optional, "-m", "Go on.")
    resumed = again["session_id"] == run["session_id"]
    return checks + _judged(
        provider, again, ("resume", resumed, "A session resumes, and the optional flags are accepted.")
    )
