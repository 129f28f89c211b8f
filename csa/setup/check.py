"""One line of `doctor`'s report."""

from csa.types.record import Record


class Check(Record):
    """A missing optional part is `ok`, with `warning` set. Whatever is not simply fine has a `fix`."""

    name: str
    ok: bool
    detail: str
    warning: bool = False
    fix: str | None = None


def warning(name: str, detail: str, fix: str) -> Check:
    return Check(name, True, detail, True, fix)


def failure(name: str, detail: str, fix: str) -> Check:
    return Check(name, False, detail, False, fix)
