"""One module for each provider that can talk to the scripted model, with its `AGENT`."""
