"""The command line: parsing, the one error boundary, and rendering."""
