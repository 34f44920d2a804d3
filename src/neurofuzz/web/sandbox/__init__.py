"""The process that opens uploads and runs jobs. It has no network, and sees only the files of its own task."""
