"""Whether a tool call may run. Nothing here does I/O: the file system is seen only through `disk.Disk`."""
