"""Decides whether a worker's tool call may run. It is pure: it sees the disk only through the `Disk` that it is given.

There are two steps. `policy.judge` gives a request one result: allow, ask, deny or block. `modes.settle` then looks
that result up in the table of permission modes, which says whether the call runs, waits for an answer or is denied.

To judge a request, policy lists what it would do, makes a `Finding` for each of those things, and takes the strictest.
`access` judges a read or a change of one path, by the scopes, the `credentials` and the user's `rules`. `shell` turns
a command into such reads and changes. Whatever csa does not fully understand raises `Unclear`, which becomes `ask`.

The rest serves a denial: `advice` tells the worker what would work, and `prefixes` finds the flag for the caller.
"""
