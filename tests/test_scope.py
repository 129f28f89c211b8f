import pytest

from csa.scope import permits


@pytest.mark.parametrize(
    ("scope", "path", "ignored", "expected"),
    [
        ("src", "src/a.py", False, True),
        ("src", "src2/a.py", False, False),
        ("app/[id]", "app/i", False, False),
        (".", "anything", False, True),
        (".", ".git/config", False, False),
        (".", "sub/.agent-runs/x", False, False),
        (".", ".env", True, False),
        (".", ".env.example", False, True),
        (".env", ".env", True, True),
        ("pkg", "pkg/.mcp.json", False, False),
        (".", ".claude/settings.json", False, False),
        (".", ".claude/worktrees/w/a.py", False, True),
        (".claude", ".claude/settings.json", False, True),
        (".claude/commands", ".claude/commands/x.md", False, True),
        (".claude/commands", ".claude/settings.json", False, False),
    ],
)
def test_permits(scope, path, ignored, expected):
    assert permits([scope], path, ignored=ignored) == expected
