"""A task's own tree: making it, reading its work, applying that, and setting it aside."""
