"""The `tables` suite, which replays fully measured tables of real experiments."""
