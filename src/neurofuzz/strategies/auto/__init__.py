"""The default strategy: several search methods that share one budget and an archive of the best inputs."""
