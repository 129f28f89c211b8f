"""Each agent that can work at the user's own path, and the sessions that it leaves."""

import os
import subprocess

from csa.providers.claude.sessions import project_folder
from csa.scripted_model.script import Say
from tests.providers.stage import only, providers
from tests.support.world import DEADLINE_SECONDS, PROSE

CONTINUE = {"claude": "claude -p --continue", "opencode": "opencode run --continue", "pi": "pi -p --continue"}
WITHOUT_A_TERMINAL = {"claude --": "claude -p --", "opencode --": "opencode run --", "pi --": "pi -p --"}


def by_hand(stage, command, cwd):
    """Runs the agent as its user would, and returns what the model heard."""
    stage.model.play(Say("Hello."))
    argv = ["bash", "-c", f"{command} Hello"]
    done = subprocess.run(
        argv, cwd=cwd, env=stage.env, stdin=subprocess.DEVNULL, capture_output=True, timeout=DEADLINE_SECONDS
    )
    assert done.returncode == 0, done.stderr
    assert "Hello" in stage.heard()
    return stage.heard()


@providers(lambda can: can.sandbox)
def test_both_paths_are_the_tasks_and_its_session_is_never_the_users(stage):
    agent, repo = stage.agent, stage.repo
    stage.model.play(stage.write("src/a", "by-the-users-path\n"), agent.shell("pwd > src/first"), Say("Done."))
    run = stage.delegate("--provider", stage.provider, *PROSE, prompt="The worker's prompt.")
    own = run["workdir"]
    assert (run["status"], run["changed"], run["denials"]) == ("complete", ["src/a", "src/first"], 0)
    assert sorted(os.listdir(repo / "src")) == ["app.py"]
    assert "The worker's prompt." not in by_hand(stage, CONTINUE[stage.provider], repo)

    # With the network, the next attempt starts at the other path.
    stage.model.play(agent.shell(f"pwd > {repo}/src/second"), agent.read(f"{repo}/src/a"), Say("Done."))
    again = stage.resume("--allow-network", prompt="The second prompt.")
    assert (again["status"], again["denials"], again["session_id"]) == ("complete", 0, run["session_id"])
    assert "The worker's prompt." in stage.heard() and stage.heard().count("by-the-users-path") > 1
    assert subprocess.check_output(["cat", "first", "second"], cwd=f"{own}/src", text=True) == f"{repo}\n{own}\n"

    take_over = stage.text("result", "--task", "t").partition(f"cd {own} && ")[2].splitlines()[0]
    for interactive, printing in WITHOUT_A_TERMINAL.items():
        take_over = take_over.replace(interactive, printing)
    assert "The second prompt." in by_hand(stage, take_over, own)


@only("claude")
def test_the_name_of_a_long_projects_folder_is_claudes(stage):
    folder = stage.folder / ("é😀 _." + "x" * 200)
    folder.mkdir()
    by_hand(stage, "claude -p", folder)
    assert os.listdir(stage.home / ".claude/projects") == [os.path.basename(project_folder(str(folder)))]
