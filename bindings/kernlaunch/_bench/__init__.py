"""Timing launches. Each launcher runs in a process of its own, and they take turns."""
