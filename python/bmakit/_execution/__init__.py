"""Threads, executors, checkpoints and Ctrl-C."""
