"""A scripted model on loopback, so that the real agent CLIs run with no account and no cost."""
