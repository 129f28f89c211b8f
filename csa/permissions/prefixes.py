"""The `--allow-bash` prefix to suggest for a command: the words that say what it does, and none of its arguments."""

import posixpath
import re
from collections.abc import Sequence

from csa.permissions import classifier

# With these, the program's name alone would allow far more than was asked for.
_NAMES_ITS_WORK = re.compile(
    r"python[\d.]*|node|deno|bun|ruby|perl|php|java|(ba|z|da)?sh|git|gh|npm|pnpm|yarn|pip3?|uv|poetry|cargo|go|dotnet"
    r"|swift|mix|bundle|make|just|task|mise|rake|mvn|gradle|docker|kubectl|terraform|apt(-get)?|ruff|golangci-lint"
    r"|run|exec|compose|workspace|turbo|sudo|xargs|command|nice|nohup|timeout|source|\.|export|\w+=.*|[\d.]+[smh]?"
)
_TAKES_A_VALUE = ("-C", "-F", "--filter", "--prefix", "--dir", "--cwd", "--workspace", "--with", "-W", "-X")
_INLINE_CODE = ("-c", "-e", "-lc", "-")


def shortest_prefix(words: Sequence[str]) -> Sequence[str]:
    if length := classifier.runner_length(words, lambda path: True):
        return words[:length]
    end = classifier.launcher_length(words)
    wanted = True
    while wanted and end < len(words):
        word = words[end]
        end += 1
        if word in _TAKES_A_VALUE or (word == "-c" and words[0] == "git"):
            end += 1
        elif word in _INLINE_CODE:
            break
        elif not word.startswith("-"):
            wanted = any(map(_NAMES_ITS_WORK.fullmatch, (word, posixpath.basename(word))))
    return words[:end]
