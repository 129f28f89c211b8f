"""What the command line, the Python API and the MCP server all do. Nothing here prints.

A new attempt goes from `choices` (what the caller said) through `options` (merged with the `config`), then `start`,
`resume`, `review` or `delegate`, then `admission`, to a launcher (`launcher_process`, `launcher_main`).

Everything else starts from `reconcile`, which reads a task and finishes it if its launcher has died.
"""
