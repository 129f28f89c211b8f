"""`--browser`: the real claude, MCP server and Chromium, against a page on loopback."""

import functools
import json
import re
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from csa.providers.claude.browser import BROWSERS
from csa.scripted_model.script import Call, read_file
from tests.support.repos import write
from tests.support.tools import npm_bin, unavailable
from tests.support.world import PROSE

PAGE = "<button onclick=\"this.textContent = 'was' + '-clicked'\">Press</button>"
QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


@pytest.fixture
def page(world):
    browser = next(filter(None, map(shutil.which, BROWSERS)), None) or unavailable("no Chromium is installed")
    only_loopback = "--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'"
    write(
        world.folder, {"site/index.html": PAGE, "chromium": f'#!/bin/sh\nexec {browser} {QUIET} {only_loopback} "$@"\n'}
    )
    (world.folder / "chromium").chmod(0o755)
    world.env["CSA_BROWSER"] = str(world.folder / "chromium")
    world.env["CSA_PLAYWRIGHT_MCP"] = str(npm_bin("playwright") / "playwright-mcp")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=world.folder / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}/"
        server.shutdown()


def browser(tool, **arguments):
    return Call(f"mcp__playwright__browser_{tool}", arguments)


def read_snapshot(request):
    return read_file(re.findall(r"/[\w/.-]+/browser/page-[\w.-]+\.yml", json.dumps(request))[-1])


def click_button(request):
    return browser("click", target=re.findall(r"button.*?ref=(e\d+)", json.dumps(request["messages"]))[-1])


@pytest.mark.parametrize("flags", [(), ("--worktree", "--sandbox")])
def test_the_worker_uses_a_page_and_reads_its_snapshots(world, page, flags):
    denied = browser("snapshot", filename="README.md")
    world.model.play(browser("navigate", url=page), read_snapshot, click_button, read_snapshot, denied)
    run = world.start(*PROSE, "--browser", *flags)
    assert (run["status"], run["changed"], run["denials"]) == ("complete", [], 1)
    assert "was-clicked" in world.heard() and (world.runs / "t/a1/mcp.json").exists()
    offered = {tool["name"] for tool in world.model.requests[-1]["tools"] if tool["name"].startswith("mcp__")}
    assert len(offered) == 15 and not any("evaluate" in name or "screenshot" in name for name in offered)


def test_a_browser_that_cannot_start_is_no_success(world):
    world.env.update(CSA_BROWSER="/no/such/browser", CSA_PLAYWRIGHT_MCP="/bin/false")
    assert world.refusal("start", "--task", "t", "-m", "x", "--browser")["code"] == "browser_unavailable"
    world.env["CSA_BROWSER"] = "/bin/true"
    assert world.start(*PROSE, "--browser")["reason"] == "spawn_failed"
