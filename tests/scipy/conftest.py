from support.fixtures import device

__all__ = ["device"]
