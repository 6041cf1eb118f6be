"""Strict stand-ins for launchd, systemd and their tools, on a machine that is only a folder."""
