"""What can be read from a command's output without knowing the program."""

import re

_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~]|[78=>Mc])")
_UNFINISHED_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*|\][^\x07\x1b\n]*\x1b?|[()])?\Z")
_MAX_ESCAPE_BYTES = 512
# How the well-known runners sum up a run with no test, or one in which all were skipped.
_NO_TEST = re.compile(
    r"""(?imx)
    ^\W*no\ tests?\ (ran|files\ found|found|were\ found|to\ run|executed)\b
    | ^\[INFO\]\ (No\ tests\ to\ run|Tests\ are\ skipped) | ^No\ test\ (is\ available|matches)\b
    | ^There\ are\ no\ tests\ to\ run | ^\[\ +PASSED\ +\]\ 0\ tests | ^\W*\d+\ tests?\ collected\ in\b
    | ^\W*(\d+\ (skipped|deselected|xfailed|warnings?),?\ )+in\ [\d.]+s
    | ^Ran\ 0\ tests\b | ^Ran\ (?P<ran>\d+)\ tests?\ in\ .*\n\nOK\ \(skipped=(?P=ran)\)
    | ^\W*0\ (passing|examples|runs|tests|specs)\b(?!\ (failed|skipped))
    | ^[#\u2139]\ pass\ +0$ | ^1\.\.0$
    | ^\ *Tests:?\ +\d+\ skipped(,\ \d+\ total|\ \(\d+\))$
    | \bTests\ run:\ 0,
    """
)
# Go and Cargo say it of each package, so it holds for the run only if all the output is known.
_NO_TEST_IN_PACKAGE = re.compile(r"\[no test files\]|\[no tests to run\]|^test result: ok\. 0 passed", re.MULTILINE)
_SOME_TEST = re.compile(
    r"""(?imx)
    \b[1-9]\d*\ (passed|passing|examples?|runs)\b
    | ^Ran\ (?P<ran>[1-9]\d*)\ tests?\ in\ (?!.*\n\nOK\ \(skipped=(?P=ran)\))
    | ^[#\u2139]\ pass\ +[1-9] | ^ok\ \ \t(?!.*\[no\ tests)
    | \bTests\ run:\ [1-9] | \b100%\ tests\ passed | \bPassed:\ +[1-9] | \bPASSED\ +\]\ [1-9]
    """
)


def without_escapes(output: bytes) -> bytes:
    """Without colours, and the other sequences that are meant for a terminal."""
    return _ESCAPE.sub(b"", output)


def split_unfinished(output: bytes) -> tuple[bytes, bytes]:
    """Parts from a piece of output the start of an escape sequence that the next piece will end."""
    found = _UNFINISHED_ESCAPE.search(output, max(len(output) - _MAX_ESCAPE_BYTES, 0))
    if found is None:
        return output, b""
    return output[: found.start()], output[found.start() :]


def ran_no_test(output: str, *, is_whole: bool) -> bool:
    """Whether a runner plainly says that it ran no test, and none says that it ran some."""
    says_none = _NO_TEST.search(output) or (is_whole and _NO_TEST_IN_PACKAGE.search(output))
    return bool(says_none) and not _SOME_TEST.search(output)
