from argparse import ArgumentParser, Namespace

from csa.cli.surroundings import as_refusal
from csa.mcp.server import McpServer

EXAMPLES = ("csa mcp",)


def add_arguments(parser: ArgumentParser) -> None:
    """It has no flags of its own."""


def run(arguments: Namespace) -> int:
    McpServer(as_refusal).serve()
    return 0
