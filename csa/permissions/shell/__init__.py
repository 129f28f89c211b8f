"""What a shell command would do. Whatever is not fully understood is never allowed on this package's word.

`judge` follows these steps:

1. `syntax` splits the text into simple commands, whose `words` have their `braces` and `wildcards` expanded.
2. `cwd_tracking` tells which folders each of them may run in.
3. A known program's arguments are read against its harmless `options`, which gives its `effects` on files. The programs
   are in `readers`, `utilities`, `writers`, `sed` and `git`.
4. `file_effects` judges each effect as a file tool's would be judged. `history` does so for what git could print.
5. `approvals` may let a command run that is not understood.
6. `deny_rules` looks for reasons against the command even where it is not understood, and through `wrappers`.

Code that can allow a command has to be exact. Code that can only stop one is generous.
"""
