"""What a person sees and types on a real pseudo-terminal."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import termios

import pytest

from csa.cli.style import width_of
from csa.scripted_model.script import Say, bash, outcome, read_file, review, write_file
from tests.support.repos import write
from tests.support.world import DEADLINE_SECONDS, PROSE, WRITE_SRC, Hold

REVIEWED = ("--reviewer", "claude", "--no-sandbox", "--permission-mode", "full-auto")


def finding(severity, title):
    place = {"file": "src/app.py", "line": 1}
    return {"severity": severity, "title": title, **place, "evidence": "e", "recommendation": "r"}


class Screen:
    def __init__(self, world, *args, columns=80, **variables):
        self.terminal, inner = pty.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        self.text, self._looked = "", 0
        self.process = world.spawn(
            *args,
            env={**world.env, "TERM": "xterm", **variables},
            **dict.fromkeys(("stdin", "stdout", "stderr"), inner),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(inner)

    def _read(self):
        assert select.select([self.terminal], [], [], DEADLINE_SECONDS)[0], self.text
        try:
            chunk = os.read(self.terminal, 4096)
        except OSError:
            return False
        self.text += chunk.decode(errors="replace")
        return bool(chunk)

    def expect(self, text, then=""):
        while text not in self.text[self._looked :]:
            assert self._read(), self.text
        self._looked = self.text.index(text, self._looked) + len(text)
        os.write(self.terminal, then.encode())

    def rest(self, code=0):
        while self._read():
            pass
        os.close(self.terminal)
        assert self.process.wait() == code
        return self.text


def test_a_person_answers_at_the_terminal(world):
    edit = write_file(world.repo / "src/a.py", "the-new-text \x1b[2K\r")
    world.model.play(edit, bash("python3 -V"), bash("node -v"), bash("node -v"))
    screen = Screen(world, "start", "--task", "t", "-m", "Go.", *WRITE_SRC, "--permission-mode", "ask")
    screen.expect("+the-new-text")
    screen.expect("Allow?", then="what\n")
    screen.expect("Allow?", then="y\n")
    screen.expect("Allow?", then="n use node\n")
    screen.expect("Allow?", then="a\n")
    assert '"status": "complete"' in screen.rest() and "\x1b[2K" not in screen.text
    settled = [(entry["behavior"], entry["by"]) for entry in world.decisions()]
    assert settled == [("allow", "terminal"), ("deny", "terminal"), ("allow", "terminal"), ("allow", "grant")]
    assert "use node" in world.heard()


def test_progress_shows_the_current_call_and_ctrl_c_stops_the_run(world):
    world.model.play(bash("tail -f README.md"), Hold(Say("Late.")))
    screen = Screen(world, "start", "--task", "t", "-m", "Go.", *PROSE, "--allow-bash", "tail")
    screen.expect("Bash: tail -f README.md (", then="\x03")
    assert '"reason": "launcher_signalled"' in screen.rest()


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_is_for_terminals_that_want_it(stub, variables, coloured):
    stub.start(*PROSE, prompt=r"result('\x1b]0;owned\x07 \u202e')")
    assert ("\x1b[32mcomplete" in Screen(stub, "list", **variables).rest()) == coloured
    assert "\\x1b]0;owned\\x07 \\u202e" in Screen(stub, "result", **variables).rest()
    assert "\x1b" not in stub.text("list") + stub.text("result") + stub.text("logs")


def test_delegate_shows_each_phase_and_ends_with_a_summary(world):
    go, hold = world.folder / "go", Hold(review("approve", finding("low", "A trifle")))
    world.model.play(bash("echo a >> src/app.py"), outcome(), bash("touch src/b"), outcome("done", "Did it.", "Docs"))
    world.model.play(hold, cue="You did not write this change")
    verify = f"test -e src/b && until test -e {go}; do sleep 0.05; done"
    screen = Screen(world, "delegate", "--task", "t", "-m", "Go.", "--verify", verify, *REVIEWED, NO_COLOR="1")
    screen.expect("round 1/3 work")
    screen.expect("round 2/3 verify")
    screen.expect("$0.00  test -e src/b")
    go.touch()
    screen.expect("round 2/3 review")
    hold.release()
    summary = " ".join(screen.rest().rpartition("\x1b[K")[2].split())
    assert summary.startswith("t: complete (2 rounds, ")
    assert "changed 2 files, +1 -0 src/app.py +1 -0 src/b +0 -0 verify passed: test -e src/b" in summary
    assert "review claude: approve, 1 finding low src/app.py:1 A trifle applied no" in summary
    assert "worker done: Did it. left - Docs Next:" in summary and summary.endswith("`csa apply --task t`.")
    world.model.play(outcome())
    resumed = Screen(world, "resume", "--task", "t", "--no-reviewer", NO_COLOR="1").rest()
    assert "t: complete (" in resumed and '"status"' not in resumed


def test_a_pending_edit_is_a_true_diff_with_the_command_that_allows_it(world):
    kept = "".join(f"line {number} of a file that is longer than the record keeps\n" for number in range(100))
    write(world.repo, {"src/app.py": f"{kept}old end\n"})
    added = "".join(f"new {number}\n" for number in range(60))
    world.model.play(read_file(world.repo / "src/app.py"), write_file(world.repo / "src/app.py", kept + added))
    world.start(*WRITE_SRC, "--permission-mode", "ask", "--detach")
    (request,) = world.csa("result", "--wait", 80)["pending"]
    for verb in ("result", "status"):
        text = world.text(verb)
        assert "  | -old end\n  | +new 0\n" in text and "-line" not in text and "+new 59" not in text
        assert "`csa permissions --task t` shows all 64 lines" in text and request["respond"] in text
    assert "  | +new 59\n" in world.text("permissions")
    assert "waits for permission" in world.text("list") and world.text("list").endswith(": 1 asking\n")


def test_a_refusal_is_in_words_only_for_a_person(stub):
    words = Screen(stub, "apply", "--task", "nonesuch", NO_COLOR="1").rest(code=1)
    assert words.startswith("csa: There is no task nonesuch") and "See `csa list`" in words and "{" not in words
    assert "\\x1b[2J" in Screen(stub, "result", "--task", "\x1b[2J").rest(code=1)
    for arguments in (("apply", "--json"), ("cancel",)):
        assert json.loads(Screen(stub, *arguments, "--task", "nonesuch").rest(code=1))["code"] == "no_such_task"
    assert json.loads(stub.text("apply", "--task", "nonesuch", code=1))["code"] == "no_such_task"


def test_list_puts_what_needs_attention_first_and_fits_the_terminal(stub):
    def change(name):
        return f"Write {name} \u202e and 漢字 {'at length ' * 9}\n\nsh('echo x > src/{name}'); result()"

    stub.start(*WRITE_SRC, "--worktree", task="waiting", prompt=change("a"))
    stub.start(*PROSE, task="broken", prompt="sys.exit(3)")
    stub.start(*WRITE_SRC, "--worktree", "--apply", task="landed", prompt=change("b"))
    stub.start(*WRITE_SRC, "--worktree", task="idle", prompt="result()")
    assert [task["task"] for task in stub.csa("list")["tasks"]] == ["idle", "landed", "broken", "waiting"]
    text = stub.text("list")
    rows = [re.split("  +", line)[:3] for line in text.splitlines()[1:-2] if not line.startswith(" ")]
    assert rows == [
        ["broken", "failed", "review"],
        ["waiting", "complete", "not applied"],
        ["idle", "complete", "no change"],
        ["landed", "complete", "applied"],
    ]
    assert "Write a \\u202e and" in text and text.endswith("4 tasks, $0.00: 1 failed, 1 not applied\n")
    for columns in (80, 50, 40):
        shown = Screen(stub, "list", columns=columns, NO_COLOR="1").rest()
        assert max(map(width_of, shown.splitlines())) <= columns and "Write b" in shown and "not applied" in shown
