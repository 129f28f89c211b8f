"""One module for each provider that can be rehearsed, with its `AGENT`."""
