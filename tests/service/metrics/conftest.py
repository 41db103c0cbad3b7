from tests.service.server import serve, serve_bench

__all__ = ["serve", "serve_bench"]
