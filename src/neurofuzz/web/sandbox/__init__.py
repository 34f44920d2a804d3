"""The process that opens uploads and runs jobs. It has resource limits, and no access to the service's secrets."""
