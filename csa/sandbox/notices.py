"""What the worker is told of the sandbox before it starts, so that it does not take a wall for a fault."""

from csa.types.options import Options


def limits(options: Options, *, has_git_copy: bool) -> list[str]:
    lines = [
        f"Your shell commands run in a sandbox. {_network(options)}",
        "Your later commands can use a server that you start in the background; stop it with kill or pkill. "
        "Commands have a private /tmp, which your file tools do not see, and get no API keys or credential files.",
        "If the sandbox keeps you from something that the task needs, say so in your answer: it is no outage.",
    ]
    if has_git_copy:
        lines.append(
            "Git works on a private copy, whose HEAD is where the task began. Only the files that you leave in the "
            "working tree count as your work, so pop whatever you stash."
        )
        if len(options.scopes) > 1:
            lines.append("To move a file from one scope to another, use mv: git mv cannot.")
    else:
        lines.append("Git is read-only: stash, restore and add fail.")
    return lines


def _network(options: Options) -> str:
    if options.allow_network:
        return "They have the network."
    ways = []
    if options.allow_domain:
        ways.append(f"HTTP and HTTPS to {', '.join(options.allow_domain)}, through the proxy in HTTPS_PROXY")
    if options.allow_port:
        ways.append(f"these ports of the machine's localhost: {', '.join(map(str, options.allow_port))}")
    if not ways:
        return "They have no network, so they cannot download packages or reach the machine's own servers."
    return f"They have no network but for {'; and '.join(ways)}."
