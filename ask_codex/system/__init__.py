"""Processes, locks and files. Nothing outside this package starts a program."""
