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
    "ansi2txt|ansifilter|[gm]?awk|base64|bat|batcat|bzip2|cat|ccze|colordiff|column|cut|dos2unix|expand|fmt|fold|gzip"
    "|head|iconv|jq|less|more|nl|paste|pv|rev|sed|sort|sponge|strings|tac|tail|tee|tr|ts|uniq|wc|xcbeautify|xcpretty"
    "|xz|zstd"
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
#   fed: a pipeline's status, then a report's number and a status for each stage that feeds it. 141 is SIGPIPE.
#   judge: a report's number, the statuses of the deciding stage, the filters and the whole pipeline, then as for `fed`
_PRELUDE = (
    "exec {__csa_out}>&2; "
    r"""__csa_report() { (($2)) && printf '\e]csa;%d;%d\a' $1 $2 >&$__csa_out; return $2; }; """
    "__csa_drain() { (($1)) && return $1; "
    f"timeout {MAX_UNREAD_SECONDS} head -c {MAX_UNREAD_BYTES} >/dev/null || :; "
    f"read -r -t 1 -N 1 _ || {{ (($? == 1)) && return; }}; return {_CUT}; }}; "
    f"__csa_judge() {{ (($3 == {_CUT})) && {{ __csa_report $1 1 || return 0; }}; "
    '__csa_fed $(($3 ? $3 : $2 ? $2 : $4)) "${@:5}"; }; '
    "__csa_fed() { (($1)) && return $1; "
    "while (($# > 1)); do (($3 == 141)) || __csa_report $2 $3 || :; shift 2; done; }; "
)
_ENDLESS = re.compile(r"yes\b|tail\b.* (-\w*[fF]|--follow)|.*/dev/(zero|u?random)\b")
_TESTS_A_STATUS = re.compile(r"!\s|\b(if|while|until)\s|&&\s*[({]?\s*(exit|false)\b|\|\||\$\?")
_INNER_SCRIPT = re.compile(r"""\b(?:eval|(?:ba|da|z)?sh(?: +-[\w-]+)* +-\w*c) +(?:'([^']+)'|"([^"]+)")""")
# The programs that only show or keep a value, and those that can make a failure of one. An assignment has no program.
_SHOWING = ("", "echo", "printf", "export", "local")
_JUDGING = ("exit", "return", "test", "[", "let", "expr")
_PASSED_OVER = "In --verify, `{part}` exited with code {exit_code}, and the command passed all the same. "
_WARNINGS = {
    "earlier_failure": _PASSED_OVER + "To make that count, join the parts with && or repeat --verify.",
    "piped_failure": _PASSED_OVER + "Only what it is piped into counts.",
    "cut_short": "In --verify, a filter cut `{part}` short, so whether that would have passed is not known.",
    "inner_pipe": "In --verify, a pipe inside `{part}` may hide a failure. Take the filter out of the quotes.",
    "bare_wait": "In --verify, `{part}` passes even if a background job has failed. Repeat --verify for each job.",
    "status_unused": "In --verify, `{part}` reads a status, but nothing fails on it, so a failure may be hidden.",
}


class Script:
    """`text` is what to run. A command with nothing to add to, or that cannot be read, is run as it is."""

    def __init__(self, command: str) -> None:
        self._command = command
        # Where to add what. Those for one place are in the order in which they belong there.
        self._additions: list[tuple[int, str]] = []
        # The code of each warning that the script can ask for, and the part that it is about.
        self._reports: list[tuple[str, str]] = []
        # The warnings that hold for any pass.
        self.blind_spots: list[Note] = []
        outline = _outline(command)
        self._commands = [stages[0] for stages in outline.pipelines if len(stages) == 1]
        for stages in outline.pipelines:
            self._note_blind_spots(stages)
        # Any addition would change the statuses that its author looks after.
        if "PIPESTATUS" not in command:
            self._add_to(outline)
        self.text = self._assemble()

    def warning(self, number: int, exit_code: int) -> Note | None:
        """What a report in the output means."""
        if number >= len(self._reports):
            return None
        code, part = self._reports[number]
        return note(code, _WARNINGS[code], part=one_line(clip(part, 120)), exit_code=exit_code)

    def _add_to(self, outline: Outline) -> None:
        for stages in outline.pipelines:
            self._look_through_filters(stages)
        showing = [stage for stage in self._commands if stage.words and _program(stage) in _SHOWING]
        # Inside a substitution, bash 5.2 loses the `;` that follows a here-document.
        showing = [stage for stage in showing if "<<" not in self._part(stage)]
        for start, stages in outline.substituted.items():
            if any(stage.start < start < stage.end for stage in showing):
                self._watch_feeders(stages)
        for statement in outline.statements[:MAX_STATEMENTS_WATCHED]:
            self._watch(statement)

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
            self._enclose(stages, f"__csa_judge {number} {statuses} $? {self._feeders(stages, deciding)}")
        else:
            self._watch_feeders(stages)

    def _watch_feeders(self, stages: list[Stage]) -> None:
        if feeders := self._feeders(stages, len(stages) - 1):
            self._enclose(stages, f"__csa_fed $? {feeders}")

    def _feeders(self, stages: list[Stage], deciding: int) -> str:
        """The arguments by which a failure before the deciding stage is reported, unless that is there to judge it."""
        arguments = []
        if not _judges_output(stages[deciding]):
            for index, stage in enumerate(stages[:deciding]):
                if _program(stage) not in SEARCHES and not _ENDLESS.match(self._part(stage)):
                    arguments.append(f"{self._number('piped_failure', stage)} ${{PIPESTATUS[{index}]}}")
        return " ".join(arguments)

    def _note_blind_spots(self, stages: list[Stage]) -> None:
        for stage in filter(lambda stage: stage.words, stages):
            if code := self._blind_spot(stage):
                self.blind_spots.append(note(code, _WARNINGS[code], part=one_line(clip(self._part(stage), 120))))

    def _blind_spot(self, stage: Stage) -> str | None:
        part = self._part(stage)
        found = _INNER_SCRIPT.search(part)
        if found and "pipefail" not in part and "PIPESTATUS" not in part and _has_filter(found[1] or found[2]):
            return "inner_pipe"
        if stage.words == ["wait"] and "kill" not in self._command:
            return "bare_wait"
        if "PIPESTATUS" in part and _program(stage) in _SHOWING and not self._may_judge_from(stage.start):
            return "status_unused"
        return None

    def _may_judge_from(self, position: int) -> bool:
        """Whether a command from there on could fail on a status that it is given, as `echo $?` cannot."""
        later = [stage for stage in self._commands if stage.start >= position]
        return any(not stage.words or _program(stage) in _JUDGING for stage in later)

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
        if following is not None and re.search(r"\$\{?_\b", self._part(following)):
            return
        if following and re.search(r"\$\{?\?", self._part(following)) and self._may_judge_from(following.start):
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
    """Whether the stage only shapes the output."""
    program = _program(stage)
    return program in SEARCHES or (FILTERS.fullmatch(program) is not None and not _judges_output(stage))


def _judges_output(stage: Stage) -> bool:
    program = _program(stage)
    if program == "jq":
        return _has_option(stage, r"-\w*e\w*|--exit-status")
    if program.endswith("awk"):
        return _has_option(stage, r"(?s).*\bexit *[^\s;}].*")
    return program in SEARCHES and not _is_loud_search(stage)


def _is_loud_search(stage: Stage) -> bool:
    return _program(stage) in SEARCHES and not _has_option(stage, r"-\w*q\w*|--quiet|--silent|\d?>.*")
