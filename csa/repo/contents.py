"""Every file that a repository can print: those in its index and in its history."""

from collections.abc import Iterator

from csa.repo.queries import ask

MAX_COMMITS = 10_000


def stored_objects(tree: str) -> Iterator[tuple[str, str]]:
    """The path and id of each version of each file and folder, as far back as `MAX_COMMITS`."""
    for entry in filter(None, ask(tree, "ls-files", "-z", "--stage").split("\0")):
        details, _, path = entry.partition("\t")
        yield path, details.split()[1]
    commits = ask(tree, "rev-list", "--all", "--reflog", f"--max-count={MAX_COMMITS}")
    options = ("--stdin", "--no-commit-id", "--raw", "--no-abbrev", "--no-renames", "--root", "-m", "-r", "-t", "-z")
    fields = ask(tree, "diff-tree", *options, stdin=f"{commits}\n".encode()).split("\0")
    for details, path in zip(fields[::2], fields[1::2], strict=False):
        for object_id in details.split()[2:4]:
            if object_id.strip("0"):
                yield path, object_id
