"""The files that must not reach the model: by the user's rules, the provider's, or the list of credentials."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache

from csa.git.queries import stored_objects
from csa.git.run import GitError
from csa.launcher.real_disk import RealDisk
from csa.permissions.context import Context
from csa.providers.base import Brief, Provider
from csa.providers.installation import all_agents
from csa.system.files import parents

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.permissions.access import Access


def with_forbidden_files(context: Context, brief: Brief, provider: Provider) -> Context:
    """`context`, which now knows the provider's own rules, and which forbidden files git could print."""
    context = context._replace(
        source=os.path.realpath(brief.source),
        alias=brief.alias and os.path.realpath(brief.alias),
        provider_rules=provider.read_rules(brief),
    )
    return context._replace(forbidden_in_git=cache(lambda top: forbidden_in_git(context, top, brief.on_disk(top))))


def forbidden_test(brief: Brief, provider: Provider) -> Callable[[str], bool]:
    """Tells whether a path, named from the top of the brief's tree, is forbidden."""
    access = _reader(brief, provider)
    return lambda path: bool(access.objections_to_reading(f"{access.context.tree}/{path}"))


def may_forbid(brief: Brief, provider: Provider) -> bool:
    """Whether any path in the brief's tree could be forbidden."""
    access = _reader(brief, provider)
    return access.may_forbid_below(access.context.tree)


def _reader(brief: Brief, provider: Provider) -> "Access":
    tree, options = os.path.realpath(brief.tree), brief.options
    context = Context(
        tree=tree,
        workdir=tree,
        home=os.path.realpath(os.path.expanduser("~")),
        mode=options.mode,
        scopes=(),
        allow_bash=(),
        rules=[*options.rules, *options.config_rules],
        read_roots=(),
        tools={},
        credentials=all_agents(os.path.realpath(os.path.expanduser("~"))).logins,
    )
    return _access(with_forbidden_files(context, brief, provider))


def forbidden_in_git(context: Context, top: str, on_disk: str) -> Mapping[str, frozenset[str]] | None:
    access = _access(context)
    if not access.may_forbid_below(top):
        return {}
    ids = defaultdict(set)
    try:
        for path, object_id in stored_objects(on_disk):
            ids[path].add(object_id)
    except GitError:
        return None
    found: dict[str, frozenset[str]] = {}
    # In this order a folder comes first, and then stands for all that it holds.
    for path in sorted(ids):
        if holder := next((folder for folder in parents(path) if folder in found), None):
            found[holder] |= ids[path]
        elif access.objections_to_reading(f"{top}/{path}"):
            found[path] = frozenset(ids[path].union(*(ids.get(folder, ()) for folder in parents(path))))
    return found


def _access(context: Context) -> "Access":
    from csa.permissions.access import Access  # It brings the shell's parser, which can wait until the worker runs.

    return Access(context, RealDisk(is_ignored=lambda path: False))
