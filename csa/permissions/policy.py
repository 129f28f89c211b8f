"""One policy result for one request: the strictest matching rule, or `ask` when none matches."""

import posixpath
from dataclasses import dataclass, field

from csa import scope
from csa.permissions import advice
from csa.permissions.access import Access, Reach, unresolvable
from csa.permissions.context import Context, Disk
from csa.permissions.judgement import Finding, Judgement, Unclear, allowed, blocked, quoted, strictest, unapproved
from csa.permissions.rules import combine, finding_of, matches_tool
from csa.permissions.shell.judge import judge_command
from csa.permissions.shell.syntax import is_sound_text
from csa.types.options import Mode
from csa.types.permission import FileChange, Grant, Kind, PermissionRequest, PolicyResult

__all__ = ["Context", "Judgement", "judge"]

_MAX_SUGGESTIONS = 8
_MAX_SUGGESTED_COMMAND = 2000


@dataclass
class _Assessment:
    """What a request would do, before the strictest finding is chosen."""

    findings: list[Finding]
    grants: list[Grant] = field(default_factory=list)
    changes_files: bool = False
    runs_command: bool = False

    @property
    def obstacles(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.result is not PolicyResult.ALLOW]


def judge(request: PermissionRequest, context: Context, disk: Disk) -> Judgement:
    assessment = _assess(request, context, disk)
    decisive = strictest(assessment.findings)
    obstacles = assessment.obstacles
    if not obstacles:
        return Judgement(
            result=decisive.result,
            rule=decisive.rule,
            grants=tuple(assessment.grants),
            changes_files=assessment.changes_files,
            runs_command=assessment.runs_command,
        )
    grants = assessment.grants
    if decisive.result is PolicyResult.BLOCK:
        grants = []
    denials = [finding for finding in obstacles if finding.result is PolicyResult.DENY]
    return Judgement(
        result=decisive.result,
        rule=decisive.rule,
        why=decisive.why,
        flags=_flags(request, context, disk, obstacles),
        grants=tuple(grants),
        unapproved_reads=_unapproved_reads(assessment),
        changes_files=assessment.changes_files,
        runs_command=assessment.runs_command,
        coverable=decisive.result is PolicyResult.DENY and all(finding.coverable for finding in denials),
        safe=all(finding.safe for finding in obstacles),
        by_user_rule=any(finding.by_user_rule for finding in obstacles),
        advice=_advice(request, context, obstacles),
    )


def _unapproved_reads(assessment: _Assessment) -> tuple[str, ...]:
    """The paths whose reading stands in the way, if nothing else does."""
    reads = [finding.read for finding in assessment.obstacles if finding.read]
    if assessment.changes_files or assessment.runs_command or len(reads) < len(assessment.obstacles):
        return ()
    return tuple(dict.fromkeys(reads))


def _advice(request: PermissionRequest, context: Context, obstacles: list[Finding]) -> str:
    """What a denied worker should do.

    What is forbidden stays so by any route. What csa merely could not approve may be done in a way that it can.
    """
    closed = [finding for finding in obstacles if not finding.is_open]
    if closed:
        return strictest(closed).advice or advice.FINAL
    if all(finding.read for finding in obstacles):
        return "Keep to the working directory. If that will not do, say what was missing."
    if request.kind is not Kind.SHELL:
        return "Use your other tools. If they will not do, say what was missing."
    tips = dict.fromkeys(finding.advice for finding in obstacles if finding.advice)
    runs = advice.what_runs(context.mode, context.allow_bash, context.rules, allow_runners=context.allow_runners)
    if context.has_own_git:
        runs.append(advice.OWN_GIT)
    return " ".join([*tips, *runs, advice.CARRY_ON])


def _assess(request: PermissionRequest, context: Context, disk: Disk) -> _Assessment:
    assess = {Kind.SHELL: _assess_command, Kind.FILE_READ: _assess_read, Kind.FILE_EDIT: _assess_edit}.get(request.kind)
    if assess is None:
        return _assess_tool(request, context)
    access = Access(context, disk, providers_tool=request.kind is not Kind.SHELL)
    assessment = assess(request, posixpath.join(context.workdir, request.cwd or context.workdir), access)
    _lift_free(assessment.findings, context)
    if not assessment.findings:
        assessment.findings.append(blocked("malformed request", "The call names no command or path."))
    if context.tools.get(request.tool, PolicyResult.ALLOW) is not PolicyResult.ALLOW:
        assessment.findings.insert(0, _tool_default(request.tool, context))
    return assessment


def _lift_free(findings: list[Finding], context: Context) -> None:
    """Allows the changes that the scope check passes over. Git is asked once, for all of them."""
    doubtful = {finding.unless_free for finding in findings if finding.unless_free}
    if not doubtful:
        return
    free = context.free_among(doubtful)
    for place, finding in enumerate(findings):
        if finding.unless_free in free:
            findings[place] = allowed("edit of an ignored file or by-product")


def _assess_command(request: PermissionRequest, cwd: str, access: Access) -> _Assessment:
    if not isinstance(request.command, str) or not request.command.strip():
        return _Assessment([])
    seen = judge_command(request.command, cwd, access)
    return _Assessment(seen.findings, [Grant(Kind.SHELL, request.command)], seen.changes_files, seen.runs_command)


def _assess_read(request: PermissionRequest, cwd: str, access: Access) -> _Assessment:
    assessment = _Assessment([])
    for named in request.paths or ():
        if not _is_path(named):
            return _Assessment([unresolvable(str(named))])
        for path in _readings(named, cwd, access.context.home):
            try:
                for finding in access.read(path, Reach.BELOW):
                    assessment.findings.append(finding)
            except Unclear as unclear:
                why = f"The search is not pre-approved: {unclear}."
                assessment.findings.append(unapproved(why, read=access.disk.resolve(path)))
    reads = dict.fromkeys(finding.read for finding in assessment.obstacles)
    assessment.grants = [Grant(Kind.FILE_READ, path) for path in reads if path]
    return assessment


def _assess_edit(request: PermissionRequest, cwd: str, access: Access) -> _Assessment:
    findings, files = [], []
    for change in request.changes or ():
        if not _is_path(change.path):
            return _Assessment([unresolvable(str(change.path))], changes_files=True)
        for path in _readings(change.path, cwd, access.context.home):
            real = _changed_place(path, change, access)
            findings += access.change(path, real)
            files.append(real)
    grants = [Grant(Kind.FILE_EDIT, real) for real in dict.fromkeys(files) if real]
    return _Assessment(findings, grants, changes_files=True)


def _changed_place(path: str, change: FileChange, access: Access) -> str | None:
    """A removal takes a link itself, and a write goes through it."""
    if change.action == "delete":
        return access.locate(path)
    return access.disk.resolve(path)


def _assess_tool(request: PermissionRequest, context: Context) -> _Assessment:
    default = _tool_default(request.tool, context)
    rules = [rule for rule in context.rules if rule.kind is request.kind and matches_tool(rule, request.tool)]
    findings = combine(default, [finding_of(rule, f"The tool {quoted(request.tool)}") for rule in rules])
    grants = []
    if request.tool:
        grants.append(Grant(request.kind, request.tool))
    return _Assessment(findings, grants, runs_command=default.result is not PolicyResult.ALLOW)


def _tool_default(tool: str, context: Context) -> Finding:
    result = context.tools.get(tool, PolicyResult.ASK)
    if result is PolicyResult.ALLOW:
        return allowed("allowed tool")
    if result is PolicyResult.ASK:
        return unapproved(f"The tool {quoted(tool)} is not pre-approved.")
    return Finding(result, "denied tool", f"A worker may not use the tool {quoted(tool)}.")


def _is_path(named: object) -> bool:
    return isinstance(named, str) and bool(named) and is_sound_text(named)


def _readings(named: str, cwd: str, home: str) -> list[str]:
    """Each path that a tool might take `named` for: some trim it or drop `link/..` before the kernel sees it."""
    paths = []
    for text in (named, named.strip()):
        if text.partition("/")[0] == "~":
            text = home + text[1:]
        paths.append(posixpath.join(cwd, text))
    return list(dict.fromkeys([*paths, *map(posixpath.normpath, paths)]))


def _flags(request: PermissionRequest, context: Context, disk: Disk, obstacles: list[Finding]) -> tuple[str, ...]:
    """The flags that would allow the request. They are tried before they are suggested, so that they work."""
    if not all(finding.scope or finding.is_open for finding in obstacles):
        return ()
    scopes = _narrowest_scopes(obstacles)
    prefixes = list(dict.fromkeys(finding.prefix for finding in obstacles if finding.prefix))
    if not 0 < len(scopes) + len(prefixes) <= _MAX_SUGGESTIONS:
        return ()
    # `--scope` reads a backslash as a separator, and refuses what looks like a wildcard.
    if any("\\" in path or "*" in path for path in scopes):
        return ()
    if any(len(prefix) > _MAX_SUGGESTED_COMMAND or prefix.startswith("-") for prefix in prefixes):
        return ()
    trial = context._replace(scopes=[*context.scopes, *scopes], allow_bash=[*context.allow_bash, *prefixes])
    flags = []
    if scopes and context.mode is Mode.REVIEW:
        trial = trial._replace(mode=Mode.WRITE)
        flags += ["--mode", "write"]
    if _assess(request, trial, disk).obstacles:
        return ()
    for path in scopes:
        name = posixpath.relpath(posixpath.join(context.tree, path), context.workdir)
        if name.startswith(("-", "~")):
            name = f"./{name}"
        flags += ["--scope", name]
    for prefix in prefixes:
        flags += ["--allow-bash", prefix]
    return tuple(flags)


def _narrowest_scopes(obstacles: list[Finding]) -> list[str]:
    """One scope for each blocked path, less those that another would open; one too many if there is no end."""
    scopes: list[str] = []
    for path in dict.fromkeys(finding.scope for finding in obstacles):
        if path and len(scopes) <= _MAX_SUGGESTIONS and not scope.permits(scopes, path, ignored=True):
            scopes.append(path)
    return scopes
