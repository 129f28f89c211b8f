"""A verify command as csa runs it: so that a filter hides no failure, and a failure that is passed over is noticed.

`pipefail` would also fail `cmd | grep -q x`, and a success that `head` cuts short. Instead, the filters at the end of a
pipeline are looked through, and the stage before them decides. That stage gets to finish even if they stop reading.
Where the shell drops a status, the script reports it, in an escape sequence that is taken out of the output.
"""

import os
import re

from csa.evidence.pipelines import Outline, Stage, Statement, Unreadable, outline_of
from csa.system.text import clip, one_line
from csa.types.notes import Note, note

FILTERS = re.compile(
    "awk|cat|ccze|column|cut|expand|fmt|fold|head|jq|less|more|nl|paste|pv|rev|sed|sort|sponge|strings|tac|tail|tee|tr"
    "|ts|uniq|wc|xcbeautify|xcpretty"
)
SEARCHES = frozenset(("grep", "egrep", "fgrep", "rg"))
# How much more a stage may print, and for how long, once the filters have stopped reading.
MAX_UNREAD_BYTES = 16 << 20
MAX_UNREAD_SECONDS = 60
# The script is one argument, and the kernel limits the length of that.
MAX_STATEMENTS_WATCHED = 1000
REPORT = re.compile(rb"\x1b\]csa;(\d{1,6});(\d{1,3})\x07")
# The status by which the filters say that the stage before them had still not ended.
_CUT = 199
# It is one line, so that errors keep their line numbers. The functions take:
#   report: a report's number, and a status
#   drain: the filters' status. `read` gives 1 at the end of its input.
#   judge: a report's number, and the statuses of the deciding stage, the filters and the whole pipeline
#   searched: a report's number, and the statuses of the pipeline and its first stage
_PRELUDE = (
    "exec {__csa_out}>&2; "
    r"""__csa_report() { (($2)) && printf '\e]csa;%d;%d\a' $1 $2 >&$__csa_out; return $2; }; """
    "__csa_drain() { (($1)) && return $1; "
    f"timeout {MAX_UNREAD_SECONDS} head -c {MAX_UNREAD_BYTES} >/dev/null || :; "
    f"read -r -t 1 -N 1 _ || {{ (($? == 1)) && return; }}; return {_CUT}; }}; "
    f"__csa_judge() {{ (($3 == {_CUT})) && {{ __csa_report $1 1 || return 0; }}; "
    "return $(($3 ? $3 : $2 ? $2 : $4)); }; "
    "__csa_searched() { (($2)) && return $2; __csa_report $1 $3 || :; }; "
)
_ENDLESS = re.compile(r"yes\b|tail\b.* (-\w*[fF]|--follow)|.*/dev/(zero|u?random)\b")
_TESTS_A_STATUS = re.compile(r"!\s|\b(if|while|until)\s|&&\s*[({]?\s*(exit|false)\b|\|\||\$\?")
_INNER_SCRIPT = re.compile(r"""\b(?:ba|da|z)?sh +-\w*c +(?:'([^']+)'|"([^"]+)")""")
_PASSED_OVER = "In --verify, `{part}` exited with code {exit_code}, and the command passed all the same. "
_WARNINGS = {
    "earlier_failure": _PASSED_OVER + "To make that count, join the parts with && or repeat --verify.",
    "piped_failure": _PASSED_OVER + "Only the search that it is piped into counts.",
    "cut_short": "In --verify, a filter cut `{part}` short, so whether that would have passed is not known.",
    "inner_pipe": "In --verify, a pipe inside `{part}` may hide a failure. Take the filter out of the quotes.",
}


class Script:
    """`text` is what to run. A command with nothing to add to, or that cannot be read, is run as it is."""

    def __init__(self, command: str) -> None:
        self._command = command
        # Where to add what. Those for one place are in the order in which they belong there.
        self._additions: list[tuple[int, str]] = []
        # The code of each warning that the script can ask for, and the part that it is about.
        self._reports: list[tuple[str, str]] = []
        outline = _outline(command)
        # The warnings that hold for any pass.
        self.blind_spots: list[Note] = []
        for stages in outline.pipelines:
            self._look_through_filters(stages)
            self._note_inner_scripts(stages)
        for statement in outline.statements[:MAX_STATEMENTS_WATCHED]:
            self._watch(statement)
        self.text = self._assemble()

    def warning(self, number: int, exit_code: int) -> Note | None:
        """What a report in the output means."""
        if number >= len(self._reports):
            return None
        code, part = self._reports[number]
        return note(code, _WARNINGS[code], part=one_line(clip(part, 120)), exit_code=exit_code)

    def _look_through_filters(self, stages: list[Stage]) -> None:
        last = deciding = len(stages) - 1
        if _program(stages[last]) not in SEARCHES or self._only_drops_lines(stages[last]):
            while deciding > 0 and _is_filter(stages[deciding]):
                deciding -= 1
        if deciding < last and not _ENDLESS.match(self._part(stages[deciding])):
            number = self._number("cut_short", stages[deciding])
            statuses = f"${{PIPESTATUS[{deciding}]}} ${{PIPESTATUS[{deciding + 1}]}}"
            self._additions.append((stages[deciding + 1].start, "{ "))
            # With `cat` last, `set -e` leaves the judging to what follows.
            self._additions.append((stages[last].end, "; __csa_drain $?; } | command -p cat"))
            self._enclose(stages, f"__csa_judge {number} {statuses} $?")
        elif deciding == last > 0 and _is_loud_search(stages[last]):
            number = self._number("piped_failure", stages[0])
            self._enclose(stages, f"__csa_searched {number} $? ${{PIPESTATUS[0]}}")

    def _note_inner_scripts(self, stages: list[Stage]) -> None:
        for stage in filter(lambda stage: stage.words, stages):
            found = _INNER_SCRIPT.search(self._part(stage))
            if found and "pipefail" not in self._part(stage) and _has_filter(found[1] or found[2]):
                part = one_line(clip(self._part(stage), 120))
                self.blind_spots.append(note("inner_pipe", _WARNINGS["inner_pipe"], part=part))

    def _only_drops_lines(self, search: Stage) -> bool:
        """`cmd | grep -v noise` does. In `! cmd | grep -v known`, the search is the check."""
        is_inverted = _has_option(search, r"-\w*v\w*|--invert-match")
        return is_inverted and _is_loud_search(search) and not _TESTS_A_STATUS.search(self._command)

    def _enclose(self, stages: list[Stage], then: str) -> None:
        self._additions.append((stages[0].start, "{ "))
        self._additions.append((stages[-1].end, f"; {then}; }}"))

    def _watch(self, statement: Statement) -> None:
        following = statement.following
        if following is None and not statement.repeats:
            return
        if following is not None and re.search(r"\$\{?(\?|_\b)", self._part(following)):
            return
        if re.search(r"\b(break|continue)$", self._part(statement)):
            return
        # The `&&` keeps the status for what follows, and keeps `set -e` from seeing it twice.
        self._additions.append((statement.end, f"; __csa_report {self._number('earlier_failure', statement)} $? && :"))

    def _number(self, code: str, about: Stage | Statement) -> int:
        self._reports.append((code, self._part(about)))
        return len(self._reports) - 1

    def _part(self, part: Stage | Statement) -> str:
        return self._command[part.start : part.end]

    def _assemble(self) -> str:
        if not self._additions:
            return self._command
        pieces = [_PRELUDE]
        done = 0
        for position, addition in sorted(self._additions, key=lambda entry: entry[0]):
            pieces += (self._command[done:position], addition)
            done = position
        return "".join((*pieces, self._command[done:]))


def _outline(command: str) -> Outline:
    if "PIPESTATUS" in command:
        # Its author looks after the statuses, and any addition would change them.
        return Outline()
    try:
        return outline_of(command)
    except Unreadable:
        return Outline()


def _has_filter(command: str) -> bool:
    piped = [stages[-1] for stages in _outline(command).pipelines if len(stages) > 1]
    return any(FILTERS.fullmatch(_program(stage)) for stage in piped)


def _program(stage: Stage) -> str:
    for word in stage.words:
        if not re.match(r"\w+=|command$|env$|stdbuf$|-", word):
            return os.path.basename(word.strip("\\'\""))
    return ""


def _has_option(stage: Stage, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in stage.words)


def _is_filter(stage: Stage) -> bool:
    """Whether the stage only shapes the output, and is not there to judge it."""
    program = _program(stage)
    if program == "jq":
        return not _has_option(stage, r"-\w*e\w*|--exit-status")
    if program == "awk":
        return not _has_option(stage, r"(?s).*\bexit *[^\s;}].*")
    return program in SEARCHES or FILTERS.fullmatch(program) is not None


def _is_loud_search(stage: Stage) -> bool:
    return _program(stage) in SEARCHES and not _has_option(stage, r"-\w*q\w*|--quiet|--silent|\d?>.*")
