"""Plumbing that any part of csa may need: files, temporary space, processes, JSON lines and text."""
