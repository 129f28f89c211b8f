"""The launcher: the process that runs one attempt, and holds the task's lock for as long as it does.

`attempt` has the order: `queue`, `setup`, the `rounds`, `landing` and `finish`. A round is the worker and its `gate`
(`agents`), the `scope_check`, at which the `keeper` fixes the work, then `--verify` with its `evidence`, and the
`reviewer`. Each *step*, one run of the worker or of a `command`, happens in the `workspace`, which gives it a new view
(`viewing`) and the sandbox (`sandboxing`).

There are no threads. The `supervisor` runs one `child` at a time on one event `loop`, which also hears the inbox and
signals, and ends the child's `descendants` before the next step. `progress` adds the worker's events up into the facts
that `csa.verdict` judges, and `run_files` keeps the record on disk.
"""
