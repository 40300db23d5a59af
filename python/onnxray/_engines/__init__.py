"""The worker for engines that are reached from Python, and an adapter for each that we know.

An adapter's source becomes the script of a reproducer, so it imports only its engine and NumPy.
"""
