"""Logs as people save them: from a table to a problem and a history, and back."""
