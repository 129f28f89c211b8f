"""Where a bash script's statements and pipelines begin and end.

The gate's reader gives up on whatever it cannot prove harmless. This one has to get through any ordinary script, and
needs only positions. It does not look inside backquotes or a quoted script.
"""

import re

from csa.types.record import Record

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_OPERATOR = re.compile(r";;&?|;&|&&|\|\||\|&?|&(?!>)|[;\n()]")
_PLAIN = re.compile(r"""&>|[<>]&|>\||<<<|\\.|\$'(?:[^'\\]|\\.)*'|'[^']*'|`(?:[^`\\]|\\.)*`|[^\s;&|()'"`]|\r""", re.S)
_DOCUMENT = re.compile(r"""<<(-?)[ \t]*((?:[^\s;&|()<>'"]|'[^']*'|"[^"]*")+)""")
_SUBSTITUTION = re.compile(r"[$<>]\((?!\()")
# Arithmetic, an array or an extended glob.
_BRACKETED = re.compile(r"[$=?*+@!]\(")
_CLOSERS = ("", ")", "}", ";;", ";&", ";;&", "then", "elif", "else", "fi", "do", "done", "esac")


class Unreadable(Exception):
    """The text is not bash, or not as this reader knows it."""


class Stage(Record):
    """One command of a pipeline. A compound command has no words."""

    start: int
    end: int
    words: list[str]


class Statement(Record):
    """Pipelines that are joined by `&&` and `||`."""

    start: int
    end: int
    # The statement after it in the same list, whose status takes the place of its own.
    following: "Statement | None" = None
    repeats: bool = False


class Outline(Record):
    """A script's pipelines and statements at any depth, but for background jobs and the statements of conditions."""

    pipelines: list[list[Stage]] = []
    statements: list[Statement] = []
    # The pipelines inside `$(...)`, by where each begins.
    substituted: dict[int, list[Stage]] = {}


def outline_of(text: str) -> Outline:
    reader = _Reader(text)
    try:
        reader.read_list()
    except RecursionError:
        raise Unreadable from None
    reader.expect("")
    return reader.outline


class _Reader:
    """It has one token in hand, which is empty at the end of the text."""

    def __init__(self, text: str, position: int = 0) -> None:
        self.outline = Outline()
        self._text = text
        self._position = position
        # The here-documents whose text follows this line: each one's last line, and whether tabs may lead it.
        self._documents: list[tuple[str, bool]] = []
        self._token = ""
        self._advance()

    def read_list(self, *, repeats: bool = False) -> None:
        last = None
        while self._skip_newlines() not in _CLOSERS:
            start, pipelines = self._start, len(self.outline.pipelines)
            self._read_pipeline()
            while self._accept("&&", "||"):
                self._skip_newlines()
                self._read_pipeline()
            statement = Statement(start, self._last_end, repeats=repeats)
            if last is not None:
                last.following = statement
            last = statement
            if self._accept("&"):
                del self.outline.pipelines[pipelines:]
            else:
                self.outline.statements.append(statement)
                self._accept(";")

    def expect(self, token: str) -> None:
        if not self._accept(token):
            raise Unreadable

    def _read_pipeline(self) -> None:
        while self._accept("!", "time"):
            self._accept("-p")
        stages = [self._read_stage()]
        while self._accept("|", "|&"):
            self._skip_newlines()
            stages.append(self._read_stage())
        self.outline.pipelines.append(stages)

    def _read_stage(self) -> Stage:
        start = self._start
        is_compound = self._read_compound()
        words = self._read_words()
        if not is_compound and not words:
            raise Unreadable
        if not is_compound and self._accept("("):
            self.expect(")")
            is_compound = self._read_function_body()
        return Stage(start, self._last_end, [] if is_compound else words)

    def _read_compound(self) -> bool:
        if self._token == "(" and self._text.startswith("((", self._start):
            self._skip_arithmetic()
        elif self._token in ("(", "{"):
            closer = ")" if self._advance() == "(" else "}"
            self.read_list()
            self.expect(closer)
        elif self._accept("[["):
            self._skip_past("]]")
        elif self._token == "if":
            self._read_if()
        elif self._accept("while", "until"):
            self._read_condition()
            self._read_loop_body()
        elif self._accept("for"):
            self._read_for()
        elif self._accept("case"):
            self._read_case()
        elif self._accept("function"):
            self._advance()
            if self._accept("("):
                self.expect(")")
            self._read_function_body()
        else:
            return False
        return True

    def _read_function_body(self) -> bool:
        self._skip_newlines()
        return self._read_compound()

    def _read_condition(self) -> None:
        statements = len(self.outline.statements)
        self.read_list()
        del self.outline.statements[statements:]

    def _read_if(self) -> None:
        while self._accept("if", "elif"):
            self._read_condition()
            self.expect("then")
            self.read_list()
        if self._accept("else"):
            self.read_list()
        self.expect("fi")

    def _read_for(self) -> None:
        if self._token == "(":
            self._skip_arithmetic()
        else:
            self._advance()
            if self._accept("in"):
                self._read_words()
        self._accept(";")
        self._skip_newlines()
        self._read_loop_body()

    def _read_loop_body(self) -> None:
        self.expect("do")
        self.read_list(repeats=True)
        self.expect("done")

    def _read_case(self) -> None:
        self._skip_past("in")
        while self._skip_newlines() != "esac":
            self._skip_past(")")
            self.read_list()
            self._accept(";;", ";&", ";;&")
        self._advance()

    def _read_words(self) -> list[str]:
        words = []
        while self._token and not _OPERATOR.fullmatch(self._token):
            words.append(self._advance())
        return words

    def _skip_arithmetic(self) -> None:
        self._position = self._start
        self._pass_brackets("(", ")")
        self._advance()

    def _skip_past(self, token: str) -> None:
        while self._token not in (token, ""):
            self._advance()
        self.expect(token)

    def _skip_newlines(self) -> str:
        while self._accept("\n"):
            pass
        return self._token

    def _accept(self, *tokens: str) -> bool:
        is_there = self._token in tokens
        if is_there:
            self._advance()
        return is_there

    def _advance(self) -> str:
        """Takes the next token in hand, and returns the last."""
        last, self._last_end = self._token, self._position
        if last == "\n":
            self._pass_documents()
        self._pass(_BLANKS)
        self._start = self._position
        if not self._pass(_OPERATOR):
            while self._pass_expansion() or self._pass_document_mark() or self._pass(_PLAIN):
                pass
        self._token = self._text[self._start : self._position]
        if not self._token and self._position < len(self._text):
            raise Unreadable
        return last

    def _pass(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._position):
            self._position = found.end()
        return found

    def _pass_expansion(self) -> bool:
        """Passes a part of a word that may have blanks and operators in it, and other such parts."""
        if self._pass(_SUBSTITUTION):
            inner = _Reader(self._text, self._position)
            inner.read_list()
            if inner._token != ")":
                raise Unreadable
            self._position = inner._position
            for stages in inner.outline.pipelines:
                self.outline.substituted[stages[0].start] = stages
        elif _BRACKETED.match(self._text, self._position):
            self._position += 1
            self._pass_brackets("(", ")")
        elif self._text.startswith("${", self._position):
            self._position += 1
            self._pass_brackets("{", "}")
        elif self._text.startswith('"', self._position):
            self._pass_double_quotes()
        else:
            return False
        return True

    def _pass_brackets(self, opener: str, closer: str) -> None:
        depth = 0
        while True:
            character = self._peek()
            depth += (character == opener) - (character == closer)
            self._pass_character('$"', "\\'`")
            if depth == 0:
                return

    def _pass_double_quotes(self) -> None:
        self._position += 1
        while self._peek() != '"':
            self._pass_character("$", "\\`")
        self._position += 1

    def _pass_character(self, expanding: str, quoting: str) -> None:
        """Passes one character, or all that it begins if it is one of those that are special here."""
        character = self._peek()
        if character in expanding and self._pass_expansion():
            return
        if character not in quoting or not self._pass(_PLAIN):
            self._position += 1

    def _peek(self) -> str:
        if self._position >= len(self._text):
            raise Unreadable
        return self._text[self._position]

    def _pass_document_mark(self) -> bool:
        found = self._pass(_DOCUMENT)
        if found:
            self._documents.append((re.sub(r"""['"\\]""", "", found[2]), found[1] == "-"))
        return found is not None

    def _pass_documents(self) -> None:
        for delimiter, allows_tabs in self._documents:
            indent = "\t*" if allows_tabs else ""
            last_line = re.compile(rf"^{indent}{re.escape(delimiter)}$\n?", re.MULTILINE)
            found = last_line.search(self._text, self._position)
            if found is None:
                raise Unreadable
            self._position = found.end()
        self._documents.clear()
