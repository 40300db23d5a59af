"""Runs ``validate`` or ``check`` over many models, with a process and a row of a log for each."""
