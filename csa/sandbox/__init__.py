"""The kernel sandbox: namespaces, read-only mounts and Landlock around each of a worker's shell commands."""
