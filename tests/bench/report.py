"""Runs the measurements and prints each beside its baseline and its goal."""

import argparse
import compileall
import os
import platform
import tempfile
from pathlib import Path

from tests.bench import evidence, runs, scope_check, supervision
from tests.support.tools import PROJECT

RATIOS = {
    "status": supervision.status,
    "run": runs.foreground,
    "delegate": runs.delegation,
    "real": runs.real_project,
    "sandbox": runs.sandboxed,
    "borrow": runs.borrowing,
    "evidence": evidence.measure,
    "wake": supervision.waking,
    "scope": scope_check.measure,
}
ABSOLUTES = {"idle": supervision.idle_launchers, "crowd": supervision.crowd, "proxy": supervision.proxy_download}
# For the benchmark's own commits. What it measures runs with an empty home folder, and no identity.
GIT_IDENTITY = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "csa tests",
    "GIT_AUTHOR_EMAIL": "tests@example.invalid",
    "GIT_COMMITTER_NAME": "csa tests",
    "GIT_COMMITTER_EMAIL": "tests@example.invalid",
}


def main():
    parser = argparse.ArgumentParser("tests/bench/run", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join([*RATIOS, *ABSOLUTES])} (default: all)")
    groups = parser.parse_args().groups or [*RATIOS, *ABSOLUTES]
    # An installed package has its bytecode.
    compileall.compile_dir(PROJECT / "csa", quiet=1)
    os.environ.update(GIT_IDENTITY)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for group in groups:
        with tempfile.TemporaryDirectory(prefix="csa-bench-") as scratch:
            if group in ABSOLUTES:
                print(ABSOLUTES[group](Path(scratch)), flush=True)
                continue
            for name, measured, baseline, goal in RATIOS[group](Path(scratch)):
                ratio = measured / baseline
                times = f"{measured * 1000:9.1f} ms / {baseline * 1000:9.1f} ms = {ratio:5.2f}"
                print(f"{name:66}{times}  goal {goal:g}  {'met' if ratio <= goal else 'MISSED'}", flush=True)


if __name__ == "__main__":
    main()
