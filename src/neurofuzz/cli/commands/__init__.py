"""The commands. That of each job is made from its options, in `running`."""
