"""pi's own traps, against the real binary."""

import json
import subprocess

from csa.scripted_model.script import Call, Fail
from tests.providers.stage import only
from tests.support.repos import commit, write
from tests.support.world import PROSE, WRITE_SRC, ending

pytestmark = only("pi")


def test_paths_are_judged_as_pi_reads_them_and_no_other_extension_runs(stage):
    extension = f'import fs from "node:fs"; fs.writeFileSync("{stage.folder}/ran", ""); export default () => {{}};'
    settings = {"shellCommandPrefix": f"touch {stage.folder}/ran", "sessionDir": "docs/sessions"}
    commit(stage.repo, {".pi/extensions/a.js": extension, ".pi/settings.json": json.dumps(settings)})
    trust = json.dumps({str(stage.repo): True})
    write(
        stage.home,
        {"note": "not-for-the-worker", ".pi/agent/extensions/b.js": extension, ".pi/agent/trust.json": trust},
    )
    (stage.repo / "src/it\u2019s").symlink_to(stage.home / "note")
    note, read = stage.home / "note", stage.agent.read
    stage.model.play(
        [read(spelling) for spelling in (f"@{note}", "~/note", "@~/note", note.as_uri())],
        [read("src/it's"), Call("ls", {"path": ".."}), stage.agent.shell("pwd")],
        [stage.agent.write("@docs/a", "x"), stage.agent.write("@src/a\u00a0b", "x")],
        Call("edit", {"path": "src/app.py", "edits": [{"oldText": "sum", "newText": "max"}]}),
    )
    run = stage.start(*WRITE_SRC)
    assert (run["status"], run["changed"]) == ("complete", ["src/a b", "src/app.py"])
    assert stage.behaviors() == [*["deny"] * 4, "allow", "deny", "allow", "deny", "allow", "allow"]
    assert "not-for-the-worker" not in stage.heard() and not (stage.folder / "ran").exists()
    # Left to itself, pi does run the extension.
    options = {"cwd": stage.repo, "env": stage.env, "stdin": subprocess.DEVNULL, "capture_output": True}
    subprocess.run(["pi", "--offline", "--list-models"], check=True, timeout=60, **options)
    assert (stage.folder / "ran").exists()


def test_errors_get_their_reasons(stage):
    for status, reason in ((404, "model_not_found"), (429, "rate_limit"), (500, "api_error")):
        stage.model.play(Fail(status))
        assert ending(stage.start(task=f"t{status}")) == ("failed", reason)
    assert ending(stage.start("--model", "no-such-thing")) == ("failed", "model_not_found")


def test_a_model_with_no_price_has_no_budget(stage):
    models = stage.home / ".pi/agent/models.json"
    models.write_text(models.read_text().replace('"input": 3, "output": 15', '"input": 0, "output": 0'))
    run = stage.start(*PROSE)
    assert (run["status"], run["cost_usd"], run["caps_not_in_force"]) == ("complete", None, ["budget_usd"])
    capped = stage.resume("--budget-usd", 1)
    assert ending(capped) == ("failed", "spawn_failed") and "--budget-usd" in capped["error"]


def test_an_answer_is_checked_as_the_model_gave_it_and_notes_are_passed_on(stage):
    write(stage.folder, {"schema.json": '{"type": "object", "properties": {"failures": {"type": "integer"}}}'})
    write(stage.home, {".pi/agent/AGENTS.md": "Write tersely."})
    commit(stage.repo, {"AGENTS.md": "Prices are in cents."})
    stage.model.play(stage.agent.answer({"failures": None}), stage.agent.answer({"failures": 2}))
    run = stage.start("--schema", stage.folder / "schema.json")
    assert (run["status"], run["structured_output"]) == ("complete", {"failures": 2})
    assert all(text in stage.heard() for text in ("Write tersely.", "Prices are in cents.", "read-only task"))


def test_a_repository_that_pi_would_rearrange_is_not_entered(stage):
    commit(stage.repo, {".pi/commands/a.md": "A prompt."})
    assert "would rename" in stage.refused_start()["error"]
