"""The `flare` command. Internal: only its command line is a promise."""
