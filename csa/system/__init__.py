"""Plumbing that knows nothing of tasks: files, processes, JSON lines and text."""
