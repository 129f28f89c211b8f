"""The MCP server behind `--browser`."""

import os

from csa.errors import Refusal
from csa.providers.find_program import find_program

PACKAGE = "@playwright/mcp@0.0.83"
BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


def browser_server() -> list[str]:
    """The server's command. Without a browser it would start, and fail only at the first page."""
    browser = os.environ.get("CSA_BROWSER") or find_program(BROWSERS)
    if browser is None or not os.access(browser, os.X_OK):
        hint = "Install Chromium (`sudo apt-get install chromium`), or set CSA_BROWSER to a browser's path."
        raise Refusal("browser_unavailable", "--browser needs Chromium or Chrome, and none was found.", hint)
    flags = ["--headless", "--isolated", "--no-webmcp", "--file-paths", "absolute", "--executable-path", browser]
    # Chromium refuses to start as root with its own sandbox on.
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    return [*_server_program(), *flags]


def _server_program() -> list[str]:
    if installed := os.environ.get("CSA_PLAYWRIGHT_MCP"):
        return [installed]
    npx = find_program(["npx"])
    if npx is None:
        raise Refusal("browser_unavailable", "--browser needs `npx`, and none was found.", "Install Node.js with npm.")
    return [npx, "-y", PACKAGE]


def mcp_entry(output_folder: str) -> dict[str, object]:
    # In the repository, npx would obey its `.npmrc` and prefer its `node_modules`; `--prefix` keeps it out.
    program, *arguments = browser_server()
    if PACKAGE in arguments:
        arguments = ["--prefix", output_folder, *arguments]
    return {"command": program, "args": [*arguments, "--output-dir", output_folder]}
