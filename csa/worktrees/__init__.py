"""A task's own tree: making it, reading its work, applying that, and setting it aside.

**Making it** (`lifecycle`). A worktree is a checkout of HEAD on the branch `csa/<task>`, with the caller's uncommitted
changes if they were asked for. A baseline of it, the *origin*, is then saved in the task's folder. A review gets no
worktree, but a `review_snapshot`.

**Its work** (`work`) is a snapshot: how its files differ from the origin, found by the method of `csa.changes`. Whether
the worker has staged or committed them makes no difference. Ignored files, caches and the leftovers of `--verify` are
not work. A `checkpoint` holds it while something may disturb the tree. The user's `moves` are another snapshot over
the origin, and `catch_up` merges the two.

**Applying** (`apply`) merges each file three ways (`merge`): the origin's form is the base, the worktree's is theirs,
and the user's is ours. `applied` remembers what earlier applies brought, so that a later one can bring what the task
has changed since. That memory counts only where the user's file is shown to hold the change. All files are staged
first, and then renamed into place under a journal (`transaction`), so the tree gets all of them or none.
`overwritten` names the user's uncommitted work that this takes away, and saves what the patch does not hold.
`commit` merges the same work into a scratch checkout of HEAD, where the user's `hooks` run, and `ref_move` is the
transaction's last step.

**Setting aside** is how `clean` removes a task without having to be right about what matters. `unsaved` says whether
the task should stay in view. If not, `csa.tasks.set_aside` renames its folder and its worktree. Then `set_aside` here
deletes only the files that git has byte for byte, and pins the commits.
Undoing takes the same steps backwards.
"""
