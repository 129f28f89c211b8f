"""A foreground run on a real pseudo-terminal."""

import fcntl
import os
import pty
import select
import termios

import pytest

from csa.scripted_model.script import Say, bash, write_file
from tests.support.world import DEADLINE_SECONDS, PROSE, WRITE_SRC, Hold


class Screen:
    def __init__(self, world, *args, **variables):
        self.terminal, inner = pty.openpty()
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

    def rest(self):
        while self._read():
            pass
        os.close(self.terminal)
        assert self.process.wait() == 0
        return self.text


def test_a_person_answers_at_the_terminal(world):
    edit = write_file(world.repo / "src/a.py", "the-new-text \x1b[2K\r")
    world.model.play(edit, bash("python3 -V"), bash("node -v"), bash("node -v"))
    screen = Screen(world, "start", "--task", "t", "-m", "Go.", *WRITE_SRC, "--permission-mode", "ask")
    screen.expect("the-new-text")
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
