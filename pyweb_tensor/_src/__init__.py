"""The engine, in layers. Each imports only from those below it."""

__version__ = "0.1.0"
