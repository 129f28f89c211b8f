"""The view: a task's own tree works like the user's, with no set-up and no copy.

A fresh checkout lacks all that git ignores, and lies at a path that no tool knows. Both are cured by one overlay in a
private mount namespace, which the worker and `--verify` join:

    upper     the task's tree, which takes every write
    mask      hides each name of the user's tree but those that are lent
    lower     the user's tree

It is shown at the user's own path, so that editable installs, build folders and trust settings all mean the task's
files, in any language. It is also shown at the task's path, for commands that might hand a path to a daemon outside.

An overlay does not follow changes that are made beneath it, so each step of an attempt gets a new view.

`plan` decides whether an attempt has one. `lending` says what is lent, and `outside` adds the Python environments that
lie elsewhere. `mounts` builds the view in a short-lived process, and `view` is the handle that outlives it. For a
machine with no view, `folders` and `links` find what would make a test load the user's code.
"""
