"""Getting started: installing the skill and the MCP server, the demo, and the checks behind `doctor`."""
