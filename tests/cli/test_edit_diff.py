"""The diff that a person is shown before allowing an edit."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from csa.cli.edit_diff import edit_diff
from csa.types.permission import FileChange, Kind, PermissionRequest

TWO_TO_2 = ["@@ line 1 @@", " one", "-two", "+2", " three"]


def diff_for(folder, raw):
    request = PermissionRequest("r", Kind.FILE_EDIT, "", "apply_patch", cwd=str(folder), changes=[FileChange("f")])
    return edit_diff(request.copy(raw={"path": "f", **raw}))


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ({"old_string": "two", "new_string": "2"}, TWO_TO_2),
        ({"oldString": "two", "newString": "2"}, TWO_TO_2),
        ({"edits": [{"oldText": "two", "newText": "2"}]}, TWO_TO_2),
        ({"content": "one\n2\nthree\n"}, TWO_TO_2),
        ({"content": ""}, ["@@ line 1 @@", "-one", "-two", "-three"]),
        (
            {"old_string": "t", "new_string": "T", "replace_all": True},
            ["@@ line 1 @@", " one", "-two", "-three", "+Two", "+Three"],
        ),
        ({"old_string": "not there", "new_string": "x"}, ["@@", "-not there", "+x"]),
        ({"patchText": "*** Delete File: f\n"}, ["*** Delete File: f"]),
        ({"changes": [{"path": "g", "kind": {"type": "add"}, "diff": "x\n"}]}, ["@@ add g @@", "+x"]),
        ({"new_source": "a notebook's cell"}, None),
        ({"edits": "nonsense"}, None),
        ({"content": "what runs", "patchText": "what would be shown"}, None),
        ({"old_string": "two", "new_string": "2", "oldString": "one", "newString": "what runs"}, None),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_each_agent_s_shape_of_edit(tmp_path, raw, expected, ending):
    (tmp_path / "f").write_bytes("one\ntwo\nthree\n".replace("\n", ending).encode())
    assert diff_for(tmp_path, raw) == expected


def test_a_pipe_in_the_file_s_place_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "f")
    assert diff_for(tmp_path, {"content": "x"}) == ["@@ line 1 @@", "+x"]


LINES = st.lists(st.sampled_from("abc"), max_size=14)


@given(before=LINES, after=LINES)
def test_the_diff_leads_from_the_file_to_what_would_be_written(tmp_path, before, after):
    (tmp_path / "f").write_text("".join(f"{line}\n" for line in before))
    rebuilt, position = [], 0
    for line in diff_for(tmp_path, {"content": "".join(f"{line}\n" for line in after)}):
        if line.startswith("@@ line "):
            start = int(line.split()[2]) - 1
            rebuilt += before[position:start]
            position = start
        if line[0] in " -":
            assert before[position] == line[1:]
            position += 1
        if line[0] in " +":
            rebuilt.append(line[1:])
    assert rebuilt + before[position:] == after
