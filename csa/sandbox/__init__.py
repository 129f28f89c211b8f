"""The kernel sandbox: namespaces, read-only mounts and Landlock around each of a worker's shell commands.

The agent itself is not confined, since it needs its login and its API. It is given a program to run each command
through, and that program confines itself and then becomes the shell.

Before a task is admitted, `probe` confines a fork, to learn whether the kernel allows it.

For each attempt, `lifecycle` puts a copy of the program in a `private_folder`, beside the private /tmp.

For each step, which is one run of the worker or of `--verify`, `plan` works out which paths may be written, only read,
or not seen, under all their `aliases` and with what `wsl` adds. `step` then waits in the launcher for commands. For the
first it forks the `warden`, which makes what they all share: the namespaces, the overlay for `caches`, the way to the
`git_copy`, and the `network`, whose listeners a `relay` serves with its `proxy`.

For each command, `step` has `placeholders` stand in for missing paths, lists the `sockets` to close, and hands over a
`spec`. `confine` then takes these steps, and runs nothing if one of them fails:

1. It joins the shared `namespaces`, and makes one for mounts of its own.
2. `mounts` makes everything read-only, opens the scopes again, and hides the secrets. An overlay takes the writes to
   the rest of the tree, so that a build works without a flag.
3. `landlock` and `seccomp` close what mounts cannot, and keep the command from undoing them.
4. `environment` drops the credentials from its variables.

After the command, the launcher has `layer` discard the overlay's writes but for harmless ones, and `hints` names the
flag that would have allowed whatever was stopped.

Every command pays for a Python start-up and for the imports of the modules in `lifecycle.PROGRAM_MODULES`. So those
import only each other, `os`, and modules that are written in C.
"""
