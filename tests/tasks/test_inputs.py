import json

import pytest

from csa.errors import Refusal
from csa.tasks.inputs import MAX_NESTING, checked_schema, read_object, read_text
from csa.tasks.paths import find_location, linux_path

TEXT = "Prüfe die Änderung — 変更を確認 🙂\nsecond line\n"


def saved(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    return str(tmp_path / "file")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_every_encoding_gives_the_same_text(tmp_path, encoding, newline):
    assert read_text(saved(tmp_path, TEXT.replace("\n", newline).encode(encoding)), "prompt", 999) == TEXT
    config = json.dumps({"text": TEXT}, indent=1, ensure_ascii=False).replace("\n", newline)
    assert read_object(saved(tmp_path, config.encode(encoding)), "config") == {"text": TEXT}


@pytest.mark.parametrize(
    "data",
    [
        "Prüfe".encode("cp1252"),
        "変更".encode("cp932"),
        b"a stray NUL in a long text file\0",
        "请检查一下这个文件".encode("utf-16-le"),
        "修复错误\n".encode("utf-16-be"),
    ],
)
def test_a_code_page_or_text_whose_encoding_cannot_be_told_is_refused(tmp_path, data):
    with pytest.raises(Refusal) as refused:
        read_text(saved(tmp_path, data), "prompt", 999)
    assert "UTF-8" in refused.value.hint


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"a": 1,}', "line 1"),
        ('{"rules": [1], "rules": []}', "twice"),
        ('{"a": NaN}', "NaN"),
        ("[]", "not a JSON object"),
        ('{"a":' * (MAX_NESTING + 1) + "1" + "}" * (MAX_NESTING + 1), "limit of 64"),
        ("[" * 900_000, "limit of 64"),
        (json.dumps({"a": "x" * 2_000_000}), "limit of 1,048,576"),
        (json.dumps({"description": "x" * 200_000}), "limit of 100,000"),
        ('{"type": "array"}', "always an object"),
    ],
    ids=range(9),
)
def test_a_bad_schema_is_refused_with_its_cause(tmp_path, text, said):
    with pytest.raises(Refusal, match=said):
        checked_schema(read_object(saved(tmp_path, text.encode()), "schema"))


@pytest.mark.parametrize(
    "form",
    [
        r"\wsl.localhost\Ubuntu\home\dev\my app",
        r"\\wsl.localhost\ubuntu\home\dev\my app",
        r"\\wsl$\Ubuntu\home\dev\my app",
        "//wsl$/Ubuntu/home/dev/my app",
    ],
)
def test_share_paths(monkeypatch, form):
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    assert linux_path(form) == "/home/dev/my app"
    monkeypatch.setenv("WSL_DISTRO_NAME", "Debian")
    with pytest.raises(Refusal, match="Debian"):
        linux_path(form)


def test_a_link_into_a_windows_drive_is_refused_like_the_drive(tmp_path):
    (tmp_path / "link").symlink_to("/mnt/c/no-such-project")
    for allowed, code in ((False, "windows_fs"), (True, "bad_cwd")):
        with pytest.raises(Refusal) as refused:
            find_location(str(tmp_path / "link"), allow_windows_fs=allowed)
        assert refused.value.code == code
