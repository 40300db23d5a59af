"""The commands that need Python, one file each."""
