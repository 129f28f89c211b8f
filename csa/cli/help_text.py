"""How `--help` is laid out."""

import argparse
import os

MAX_WIDTH = 100
MIN_WIDTH = 30
VERB_COLUMN = 15


class HelpFormatter(argparse.HelpFormatter):
    """Wraps a description's paragraphs, and leaves its indented lines, such as examples, as they are."""

    def __init__(self, prog: str) -> None:
        # With no width, argparse imports shutil for every run in order to ask for one.
        width = _width()
        super().__init__(prog, max_help_position=min(30, width // 3), width=width)

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        lines = []
        for line in text.splitlines():
            if line.startswith(" "):
                lines.append(indent + line)
            else:
                lines.append(super()._fill_text(line, width, indent))
        return "\n".join(lines)

    def _split_lines(self, text: str, width: int) -> list[str]:
        import textwrap

        # A flag is not to be broken at its dashes.
        return textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)


def verb_list(groups: dict[str, dict[str, str]]) -> str:
    import textwrap

    blocks = []
    for heading, verbs in groups.items():
        lines = [f"{heading}:"]
        for name, summary in verbs.items():
            lead = f"  {name}".ljust(VERB_COLUMN)
            lines += textwrap.wrap(summary, _width(), initial_indent=lead, subsequent_indent=" " * VERB_COLUMN)
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _width() -> int:
    if not os.isatty(1):
        return MAX_WIDTH
    columns = os.get_terminal_size(1).columns or 80
    return max(MIN_WIDTH, min(columns - 2, MAX_WIDTH))
