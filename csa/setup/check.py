"""One line of `doctor`'s report."""

from csa.types.record import Record


class Check(Record):
    """One finding. A missing optional part is `ok`, with `warning` set. All but a plain pass have a `fix`."""

    name: str
    ok: bool
    detail: str
    warning: bool = False
    fix: str | None = None


def warning(name: str, detail: str, fix: str) -> Check:
    return Check(name, ok=True, detail=detail, warning=True, fix=fix)


def failure(name: str, detail: str, fix: str) -> Check:
    return Check(name, ok=False, detail=detail, fix=fix)
