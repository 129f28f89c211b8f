"""`csa mcp`: the verbs as the tools of an MCP server on stdio.

`server` reads messages from a `connection`, and runs each tool call on a thread of its own. `tools` lists the tools and
checks their arguments, `handlers` calls csa/tasks for each, `waiting` follows tasks to their endings, `short_record`
cuts a task down to what the lead needs, and `wording` puts its hints in terms of tools.
The lead is the agent that calls. Questions for the person behind it are in `approval`.

The server keeps no state about tasks. Each runs under its own launcher, so it outlives the call and the server.
"""
