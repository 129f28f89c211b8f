"""Hints and warnings as data, so that a program can go by their codes and each front end can word them its own way."""

from csa.types.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Call(Record):
    """A use of one of csa's verbs that a note suggests, in the words of the command line."""

    verb: str
    arguments: list[str] = []


class Note(Record):
    """A hint or a warning. In `template`, a name stands for one of the values, and a number for one of the calls."""

    code: str
    template: str
    values: dict[str, object] = {}
    calls: list[Call] = []

    def words(self, word_call: "Callable[[Call], str]") -> str:
        return self.template.format(*map(word_call, self.calls), **self.values)

    @property
    def text(self) -> str:
        """As the command line words it."""
        return self.words(as_command)

    def describe(self) -> dict[str, object]:
        """As the verbs print it."""
        return {"code": self.code, "values": self.values, "calls": [each.to_json() for each in self.calls]}


def note(code: str, template: str, *calls: Call, **values: object) -> Note:
    """`template` is csa's own text. Whatever comes from a user, a worker or a file goes into a value."""
    return Note(code, template, values, list(calls))


def from_text(text: str, code: str = "text") -> Note:
    """For what has been stored as text alone."""
    return note(code, "{text}", text=text)


def call(verb: str, *arguments: str) -> Call:
    return Call(verb, list(arguments))


def as_command(suggested: Call) -> str:
    import shlex  # It needs `re`, which `status` does without.

    return f"`{shlex.join(['csa', suggested.verb, *suggested.arguments])}`"


def text_of(notes: list[Note]) -> str:
    """The notes as one paragraph, which is what a record's `hint` holds."""
    return " ".join(each.text for each in notes)
