"""Splitting a command line into simple commands.

The understood grammar is words, quotes, brace lists, comments, plain redirections and literal here-documents, joined by
`|`, `&&`, `||`, `;` and newlines. Anything else sets `Script.doubt`. Scanning goes on regardless, so that rules can see
what is nested.
"""

import re
from dataclasses import dataclass, field

from csa.permissions.shell import braces
from csa.permissions.shell.words import Piece, Word, assemble

_MAX_DEPTH = 40
# Lists multiply a line's length, and a nested shell would multiply it again.
_MAX_LINE_WITH_LISTS = 4096
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_OPERATOR = re.compile(r"&&|\|\||\|&?|[;&\n]")
_REDIRECTION = re.compile(r"&>>?|[0-9]*(?:<<<|<<-?|<[&>]|>[>&|]|[<>](?!\())")
_UNDERSTOOD_REDIRECTION = re.compile(r"[12&]?>>?|[12]?>[|&]|0?<")
_DELIMITER = re.compile(r"""[\w.-]+|\\[\w.-]+|'[\w. -]+'|"[\w. -]+\"""", re.ASCII)
_BARE = re.compile(r"[^ \t\n;&|()<>'\"\\$`]+")
_IN_DOUBLE_QUOTES = re.compile(r'(?:[^"\\$`]|\\(?![$`"\\\n]))+')
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*)`?", re.DOTALL)
_ANSI_STRING = re.compile(r"\$'((?:[^'\\]|\\.)*)'?", re.DOTALL)
_PLAIN_DOLLAR = re.compile(r"\$(?=[ \t\n|)/.,:;\]]|\\[^\n]|\Z)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_UNSOUND = re.compile(r"[\x00\ud800-\udfff]")


class TooDeep(Exception):
    """The nesting has no end that is worth looking for."""


@dataclass(frozen=True)
class Redirection:
    target: Word
    writes: bool


@dataclass
class Part:
    """One simple command."""

    # The operator before it: `;`, `&&`, `||` or `|`.
    joiner: str = ";"
    words: list[Word] = field(default_factory=list)
    redirections: list[Redirection] = field(default_factory=list)


@dataclass
class Script:
    """A command line, as far as it could be read."""

    parts: list[Part] = field(default_factory=list)
    # The texts of its here-documents and here-strings.
    documents: list[str] = field(default_factory=list)
    # The first thing that was not understood.
    doubt: str | None = None
    # Whether the joiners tell its whole flow: it has no subshell, substitution or background job.
    flat: bool = True


@dataclass(frozen=True)
class _Document:
    """A here-document whose text is yet to come. Unless it is `quoted`, the shell expands that text."""

    delimiter: str
    quoted: bool
    strips_tabs: bool


def parse(text: str, home: str) -> Script:
    script = Script()
    if _CONTROL.search(text) or not is_sound_text(text):
        script.doubt = "control characters"
    _Scanner(text, home, script, 0).scan_commands()
    return script


def plain_words(text: str, home: str) -> list[str] | None:
    """The words of `text`, if it is one simple command and nothing more."""
    try:
        script = parse(text, home)
    except TooDeep:
        return None
    if script.doubt or len(script.parts) != 1 or script.parts[0].redirections:
        return None
    return [word.text for word in script.parts[0].words]


def is_sound_text(text: str) -> bool:
    """Whether the text would reach the kernel as it stands."""
    return not _UNSOUND.search(text)


class _Scanner:
    def __init__(self, text: str, home: str, script: Script, depth: int) -> None:
        self.text, self.home, self.script, self.depth = text, home, script, depth
        self.position = 0
        self.awaited: list[_Document] = []
        # Inside `[[` and `((`, a `>` is no redirection.
        self.comparing = False

    def scan_commands(self, nested: bool = False) -> None:
        part = Part()
        while self._take(_BLANKS) is not None and self.position < len(self.text):
            if operator := self._take(_REDIRECTION):
                self._scan_redirection(operator, part)
            elif operator := self._take(_OPERATOR):
                self.comparing = self.comparing and operator not in (";", "\n")
                part = self._join(part, operator)
            elif self._at("("):
                part = self._join(part, ";")
                self._scan_nested("parentheses", 1)
            elif self._skip(")"):
                if nested:
                    break
                self._doubt("parentheses", flat=False)
                part = self._join(part, ";")
            else:
                part.words += self._scan_words(lists=bool(part.words) and len(self.text) <= _MAX_LINE_WITH_LISTS)
        if part.words or part.redirections or part.joiner != ";":
            self._join(part, ";")
        if self.awaited:
            self._doubt("a here-document with no end")

    def _join(self, part: Part, operator: str) -> Part:
        if operator == "\n":
            self._skip_documents()
        if operator == "&":
            self._doubt("a background job", flat=False)
        if part.words or part.redirections:
            self.script.parts.append(part)
        elif operator == "\n":
            return part
        elif not self._at("("):
            self._doubt("an operator with no command")
        return Part({"\n": ";", "&": ";", "|&": "|"}.get(operator, operator))

    def _scan_redirection(self, operator: str, part: Part) -> None:
        self._take(_BLANKS)
        start = self.position
        [target] = self._scan_words(lists=False)
        sign = operator.lstrip("0123456789")
        if sign == "<<<":
            self._doubt("a here-string")
            self.script.documents.append(target.text)
            return
        if sign.startswith("<<"):
            written = self.text[start : self.position]
            if sign != operator or not _DELIMITER.fullmatch(written):
                self._doubt("an unusual here-document")
            self.awaited.append(_Document(target.text, quoted=written != target.text, strips_tabs=sign == "<<-"))
            return
        if not _UNDERSTOOD_REDIRECTION.fullmatch(operator) or not target.text or target.pattern or not target.known:
            self._doubt("an unusual redirection")
        if sign.endswith("&") and (target.text.isdigit() or target.text == "-"):
            if target.text not in ("1", "2"):
                self._doubt("an unusual redirection")
            target = Word("/dev/null")
        elif sign.endswith("&"):
            self._doubt("an unusual redirection")
        if target.text and not self.comparing:
            part.redirections.append(Redirection(target, writes=">" in sign))

    def _skip_documents(self) -> None:
        for document in self.awaited:
            indent = ""
            if document.strips_tabs:
                indent = r"\t*"
            last_line = re.compile(rf"^{indent}{re.escape(document.delimiter)}(\n|\Z)|\Z", re.MULTILINE)
            end = last_line.search(self.text, self.position)
            assert end
            text = self.text[self.position : end.start()]
            if not end.group():
                self._doubt("a here-document with no end")
            if not document.quoted and re.search(r"[$`\\]", text):
                self._doubt("expansions in a here-document whose delimiter is not quoted")
            self.script.documents.append(text)
            self.position = end.end()
        self.awaited.clear()

    def _scan_words(self, *, lists: bool) -> list[Word]:
        """One word as written, which is several if it has brace `lists`."""
        pieces = []
        while piece := self._scan_piece():
            pieces += piece
        spellings = [pieces]
        if lists:
            spellings = braces.spell_out(pieces)
        words = []
        for spelling in spellings:
            word, doubt = assemble(spelling, self.home)
            words.append(word)
            if doubt:
                self._doubt(doubt)
        if "".join(piece.text for piece in pieces).endswith("}") and self._at("<", ">"):
            self._doubt("a redirection that sets a variable")
        if pieces == [Piece("[[", quoted=False)]:
            self._doubt("a test", flat=False)
            self.comparing = True
        return words

    def _scan_piece(self) -> list[Piece]:
        if text := self._take(_BARE):
            return [Piece(text, quoted=False)]
        if self._skip("'"):
            end = self.text.find("'", self.position)
            if end < 0:
                self._doubt("an unclosed quote")
                end = len(self.text)
            text, self.position = self.text[self.position : end], end + 1
            return [Piece(text)]
        if self._skip('"') or self._skip_doubtful('$"', "a translated string"):
            return self._scan_double_quotes()
        if text := self._take(_ANSI_STRING):
            self._doubt("a $'...' string")
            return [Piece(_unescape(text[2:].removesuffix("'")), known=False)]
        if self._at("<(", ">("):
            return [self._scan_nested("a process substitution", 2)]
        if self._at("\\", "$", "`"):
            return [self._scan_special()]
        return []

    def _scan_double_quotes(self) -> list[Piece]:
        pieces = [Piece("")]
        while not self._skip('"'):
            if self.position >= len(self.text):
                self._doubt("an unclosed quote")
                break
            if self._at('$"', "$'"):
                self.position += 1
                pieces.append(Piece("$"))
            elif text := self._take(_IN_DOUBLE_QUOTES):
                pieces.append(Piece(text))
            else:
                pieces.append(self._scan_special())
        return pieces

    def _scan_special(self) -> Piece:
        """What starts with a backslash, a dollar or a backtick."""
        if self._skip_doubtful("\\\n", "a line break inside a word"):
            return Piece("")
        if self._skip("\\"):
            if self.position >= len(self.text):
                self._doubt("a trailing backslash")
            self.position += 1
            return Piece(self.text[self.position - 1 : self.position])
        if text := self._take(_BACKTICKS):
            self._doubt("a command substitution", flat=False)
            inner = re.sub(r"\\([`\\$])", r"\1", text[1:].removesuffix("`"))
            _Scanner(inner, self.home, self.script, self.depth + 1).scan_commands()
            return Piece("", known=False)
        if self._at("$("):
            return self._scan_nested("a command substitution", 2)
        if self._take(_PLAIN_DOLLAR):
            return Piece("$")
        # The last exit status is only ever a number, which `echo` may print.
        if self._skip("$?"):
            return Piece("$?", known=False)
        self._skip_doubtful("$", "a variable")
        return Piece("$", known=False)

    def _scan_nested(self, what: str, opener_length: int) -> Piece:
        self._doubt(what, flat=False)
        self.comparing = self.comparing or self._at("((", "$((")
        self.position += opener_length
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise TooDeep
        self.scan_commands(nested=True)
        self.depth -= 1
        return Piece("", known=False)

    def _doubt(self, what: str, flat: bool = True) -> None:
        self.script.doubt = self.script.doubt or what
        self.script.flat = self.script.flat and flat

    def _at(self, *starts: str) -> bool:
        return self.text.startswith(starts, self.position)

    def _skip(self, start: str) -> bool:
        if not self._at(start):
            return False
        self.position += len(start)
        return True

    def _skip_doubtful(self, start: str, what: str) -> bool:
        if self._at(start):
            self._doubt(what)
        return self._skip(start)

    def _take(self, pattern: re.Pattern[str]) -> str | None:
        match = pattern.match(self.text, self.position)
        if match is None:
            return None
        self.position = match.end()
        return match.group()


def _unescape(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        hexadecimal, octal, letter = match.groups()
        if letter:
            return {"n": "\n", "t": "\t"}.get(letter, letter)
        if hexadecimal:
            return chr(int(hexadecimal, 16))
        return chr(int(octal, 8))

    return re.sub(r"\\(?:x([0-9a-fA-F]{1,2})|([0-7]{1,3})|(.))", character, text)
