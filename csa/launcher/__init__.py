"""One attempt, in a process of its own: spawn the worker, gate its calls, end its processes, judge the tree."""
