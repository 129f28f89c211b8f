"""The one door to git: the scope check, worktrees and review targets."""
