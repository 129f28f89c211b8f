"""The one way to run git, and the questions that csa asks of a user's repository."""
