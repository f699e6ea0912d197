"""Turns action chunks into jerk-limited commands, with arming and a watchdog."""
