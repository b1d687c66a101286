"""Requests, results, errors and settings: plain values that every other package shares."""
