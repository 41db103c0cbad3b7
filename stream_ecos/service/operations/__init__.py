"""What an operator does to a saved state: look into it, turn it back, and make it forget."""

from stream_ecos.service.operations.forgetting import forget
from stream_ecos.service.operations.inspecting import export_model, inspect_state
from stream_ecos.service.operations.rolling_back import rollback

__all__ = ["export_model", "forget", "inspect_state", "rollback"]
