"""The kernel sandbox: namespaces, read-only mounts and Landlock around each of a worker's shell commands.

The agent itself is not confined, since it needs its login and its API. It is given a program to run each command
through, and that program confines itself and then becomes the shell.

Before a task is admitted, `probe` confines a trial command, to learn whether the kernel allows it.

Once for each attempt, `plan` works out which paths may be written, only read, or not seen, as a `spec`. `lifecycle`
puts the spec and a copy of the program in the attempt's `private_folder`.

For each command, `confine` takes these steps, and runs nothing if one of them fails:

1. `placeholders` stand in for missing paths, because only what exists can be opened or guarded.
2. `namespaces` give the command its own mounts and, unless it is allowed the real one, its own network.
3. `mounts` makes everything read-only, opens the scopes again, and hides the secrets. An overlay takes the writes to
   the rest of the tree, so that a build works without a flag.
4. `landlock` closes what mounts cannot, and keeps the command from undoing them.
5. `environment` drops the credentials from its variables.

After the command, the launcher has `layer` discard the overlay's writes but for harmless ones, and `hints` names the
flag that would have allowed whatever was stopped.

Every command pays for a Python start-up and for the imports of the modules in `lifecycle.PROGRAM_MODULES`. So those
import only each other, `os`, and modules that are written in C.
"""
