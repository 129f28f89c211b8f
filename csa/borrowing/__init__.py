"""Borrowing: a task's own tree works like the user's, with no set-up and no copy.

A fresh checkout has no dependencies, and those of the user lead back to the user's own code, through editable installs,
workspace links and shebangs. Both are cured by a *view*: a private mount namespace that the worker and `--verify` join.

* Each dependency folder of the source tree appears in the task's tree as a copy-on-write layer. The task's changes to
  it go to `layers/` in the task's folder.
* The source tree's path shows the task's tree, so whatever leads there reaches the task's code, in any language.
* Other tasks' trees are out of sight.

Commands still start in the task's own path. A daemon outside the view, such as Docker's, is thus given the right files.

`plan` decides what an attempt gets, from the dependency `folders` and the `links` back to the source tree. `mounts`
builds the view in a short-lived process, and `view` is the handle that outlives it.
"""
