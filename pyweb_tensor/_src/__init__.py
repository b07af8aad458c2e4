"""The engine, in layers. Each imports only from those below it: see docs/maintainers/architecture.md."""
