"""The `lsq` command. Whatever is slow to import waits until a command runs."""
