"""The Django project, the command line and the launcher. For your own handlers, see `rulith.worker`."""
