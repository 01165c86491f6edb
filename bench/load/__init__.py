"""Clients that put a server under load, and check what it answers."""
