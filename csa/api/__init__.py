"""The Python API: a thin client of the same tasks as the command line. Import its names from `csa`."""
