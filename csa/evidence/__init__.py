"""What a run of the verify command proves. `launcher/evidence.py` does the running.

No test runner's output is parsed for results. Each fact is one more run of the same command, on a snapshot that has
some of the work and not the rest:

    roles.py      which paths are tests, check settings, manifests or source
    manifests.py  the check settings inside a file that has other things in it too
    trees.py      the snapshots to try, or why there is none that would tell the truth
    builds.py     whether a trial would run what the task built
    summary.py    the facts in one line

A fact that could mislead is left unknown. How one run is judged is in `script.py`, `pipelines.py` and `output.py`.
"""
