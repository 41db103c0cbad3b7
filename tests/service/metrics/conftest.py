from tests.service.server import serve

__all__ = ["serve"]
