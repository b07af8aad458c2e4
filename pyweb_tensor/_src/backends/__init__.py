"""The devices that run plans, each with its own code generator."""
