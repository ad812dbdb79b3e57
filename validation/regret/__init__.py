"""The regret benchmark: its tasks, the campaigns played on them, their scores and its checks."""
