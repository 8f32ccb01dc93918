"""Searching the keys that affect only speed, on the user's own GPU."""
