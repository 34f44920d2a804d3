"""Replays an earlier run's findings, and decides which are fixed."""
