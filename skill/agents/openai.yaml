interface:
  display_name: Claude subagents
  short_description: Hand a review or a verified change to a Claude Code worker
  default_prompt: Use $claude-subagents to have Claude review my uncommitted changes.
