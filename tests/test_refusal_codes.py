"""docs/refusals.md lists the codes that the source can raise, and no others."""

import ast
import re

from tests.support.tools import PROJECT

# Made in other ways than from a literal first argument.
BUILT = {"bad_prompt", "bad_schema", "bad_config", "bad_response", "capability_unsupported", "old_python"}


def codes_in(source):
    """The first arguments of `Refusal` and `refusing`, with a name standing for the texts that it is assigned."""
    nodes = list(ast.walk(ast.parse(source)))
    assigned = {}
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            assigned.setdefault(ast.unparse(node.targets[0]), []).append(node.value.value)
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("Refusal", "refusing"):
            first = node.args[0]
            if isinstance(first, ast.Constant):
                yield first.value
            else:
                yield from assigned.get(ast.unparse(first), ())


def test_the_manual_lists_every_code():
    raised = {code for path in (PROJECT / "csa").rglob("*.py") for code in codes_in(path.read_text())}
    cells = re.findall(r"^\| (`.*?) \|", (PROJECT / "docs/refusals.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(cells))) == raised | BUILT
