"""Reading a shell command: which programs it runs, and what its exit code can be trusted to say. All of it is pure."""
