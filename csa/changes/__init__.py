"""The scope check: finding every change that an attempt made to its tree, and saying which were not allowed.

The method
----------

Before the worker starts, csa takes a *baseline* of the tree. When none of the worker's processes is alive, it looks
again. Metadata names the files that may have changed, and content decides: a file that was only touched, or that was
changed and put back, is no change.

A worker can alter all that git would answer from: the index and its flags, the ignore rules, HEAD and the config. So
`git status` is never asked. csa's own walk says which files exist, and git sees only the copies of the index and the
rules that the baseline holds, in a private git folder where no program of the repository's can run.

**Which files may have changed.** A file's *signature* is its mode, size, mtime, ctime and inode. No process can set a
ctime, so an equal signature means that nothing has written to the file. The clock that stamps files moves in ticks, so
the baseline waits out the present tick before it reads any content. Every later write then gets a later ctime.

**When git is trusted.** Git's index holds much the same metadata, and git compares it far more quickly than Python
can, but in whole seconds only. If the index is more than two seconds old, every later write falls in a later second,
and so the files that match the index are *left to git*. All others, and all files under a younger index such as a new
worktree's, get a signature.

**Where the old contents come from.** They are needed to tell a change from a touch, and to write the patch.

    At the start, the file was         The baseline keeps       Its old content comes from
    tracked, and matched the index     the index                git's blob, in the form that it had on disk
    tracked and modified, or           a digest and a copy      the copy
      untracked and not ignored
    one of those, but too large        a digest                 nowhere: the patch names it as not copied
    ignored and protected (`.env`)     a digest                 nowhere, since it may hold a secret
    ignored                            only its signature       nowhere: it is listed, and is no violation

Where there is no digest, a new signature counts as a change. So the check may report too much, but never too little.

**What is not a file of the tree.** HEAD, the hooks, `info/exclude` and the config keys that run a program or redirect
a remote are fingerprinted at both ends. Submodules and nested repositories are treated like the top one.

The modules, by step
--------------------

1. The baseline (`baseline`). `walk` lists the files and takes signatures. `index_copy` copies each repository's index
   and runs git on the copy. `classify` sorts the files into the rows of the table. `git_state` reads HEAD, the hooks
   and the config. `file_state` reads one file, and `content_store` keeps the copies.
2. The comparison (`compare`), which gives a `snapshot`. `harmless` sets aside ignored files and the caches that
   `byproducts` names, and `blobs` gets old contents from git.
3. The judgement (`violations`). It puts each changed path to `csa.scope`, and carries over what earlier attempts left.
   `git_check` does the same for git's own state.
4. The record (`patch`): `changes.patch`, and the contents from which several attempts' changes can be joined.

Three modules are no step of the check. `uncommitted` uses the same private git folder to say what `git status` would,
`head` reads the checked-out commit, and `restore` lays a snapshot on a tree.
"""
