"""A delegation whose worker makes given edits, round by round."""

import pytest

from tests.support.repos import commit

# Each round is the files to write, or None to remove, with a shell command under `$` and the summary under `says`.
SCRIPT = """
import pathlib
heard = pathlib.Path({heard!r})
is_review = "You did not write this change" in prompt
kind, steps = ("review", {reviews!r}) if is_review else ("work", {rounds!r})
number = len(list(heard.glob(kind + "*")))
(heard / f"{{kind}}{{number + 1}}").write_text(prompt)
step = steps[min(number, len(steps) - 1)]
if is_review:
    exec(step)
else:
    summary, command = step.pop("says", "Done."), step.pop("$", "")
    for name, text in step.items():
        path = pathlib.Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)
    sh(command)
    result(structured_output={{"outcome": "done", "summary": summary, "left": []}})
"""


class Delegation:
    def __init__(self, world):
        self.world = world
        self._heard = world.folder / "heard"
        self._heard.mkdir()

    def __call__(self, files, verify, *rounds, flags=(), reviews=()):
        commit(self.world.repo, files)
        self.world.env["STUB_SCRIPT"] = SCRIPT.format(heard=str(self._heard), rounds=rounds, reviews=reviews)
        return self.world.delegate("--verify", verify, *flags)

    def heard(self, name):
        """The prompt of a round, such as `work2` or `review1`."""
        return (self._heard / name).read_text()

    def warnings(self):
        """Each warning's text, by its code."""
        attempt = self.world.record()["attempts"][-1]
        return {note["code"]: note["template"].format("", **note["values"]) for note in attempt["warning_notes"]}

    def trials(self):
        return sorted(log.stem.removeprefix("evidence-") for log in self.world.runs.glob("t/a1/evidence-*.log"))


@pytest.fixture
def delegate(stub):
    return Delegation(stub)
