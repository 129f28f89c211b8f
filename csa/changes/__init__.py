"""The scope check."""
