"""Checks that a run which found nothing could have found something."""
