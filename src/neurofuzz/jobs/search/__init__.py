"""The `run` job: a search for violations. A proof and an estimate extend it."""
