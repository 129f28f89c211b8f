"""The launcher: the process that runs one attempt, and holds the task's lock for as long as it does.

`attempt` has the order of the steps. A step is a class or a function in a module of its own: `queue`, `setup`,
`scope_check`, `sandboxing`, `worker` with its `gate`, `command` for `--verify`, `reviewer`, and `finish`.

There are no threads. The `supervisor` runs one `child` at a time on one event `loop`, which also hears the inbox and
signals, and ends the child's `descendants` before the next step. `progress` adds the worker's events up into the facts
that `csa.verdict` judges, and `run_files` keeps the record on disk.
"""
