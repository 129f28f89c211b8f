"""The one way to run git.

`run` starts it and finds a tree's git folders. `queries` and `config` ask about the user's own repository, in ways
that run none of its programs. `private_dir` makes a git folder of csa's own, for commands that read the tree's files.
"""
