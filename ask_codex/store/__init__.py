"""The run store and what is kept in it: records, the queue, worktrees."""
