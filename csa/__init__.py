"""Hand one bounded task to a coding agent and get back a verdict that can be trusted."""

__version__ = "0.1.0"
