"""The former names of `guard.builder`."""

from neurofuzz.guard.builder import GuardBuilder as Draft

__all__ = ["Draft"]
