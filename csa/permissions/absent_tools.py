"""The tools that no worker has, whatever a rule says: subagents and the web."""

from collections.abc import Iterable
from fnmatch import filter as matching

from csa.permissions.judgement import name_of
from csa.types.notes import Note, note
from csa.types.permission import Kind, PolicyResult, Rule

_NAMES = ("Agent", "Task", "WebFetch", "WebSearch", "spawn_agent", "task", "web_search", "webfetch", "websearch")


def useless_allowances(rules: Iterable[Rule]) -> list[Note]:
    """A warning for each rule that would allow one."""
    warnings = []
    for rule in rules:
        names_one = rule.kind is Kind.NETWORK or (rule.kind is Kind.OTHER and matching(_NAMES, rule.match or "*"))
        if rule.result is PolicyResult.ALLOW and names_one:
            template = "The worker has no subagent or web tool, so the rule {rule} gives it none."
            warnings.append(note("rule_for_absent_tool", template, rule=name_of(rule)))
    return warnings
