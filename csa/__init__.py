"""Hand one bounded task to a coding agent and get back a verdict that can be trusted."""

__version__ = "0.1.0"
__all__ = [
    "Capabilities",
    "CapabilityUnsupportedError",
    "Event",
    "FileChange",
    "PermissionRequest",
    "PermissionResponse",
    "Refusal",
    "Result",
    "Session",
    "create_agent",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.api.agent import create_agent
    from csa.api.outcomes import Event, Result
    from csa.api.session import Session
    from csa.errors import CapabilityUnsupportedError, Refusal
    from csa.providers.base import Capabilities
    from csa.types.permission import FileChange, PermissionRequest, PermissionResponse
else:
    _MODULES = {
        "Capabilities": "csa.providers.base",
        "CapabilityUnsupportedError": "csa.errors",
        "Event": "csa.api.outcomes",
        "FileChange": "csa.types.permission",
        "PermissionRequest": "csa.types.permission",
        "PermissionResponse": "csa.types.permission",
        "Refusal": "csa.errors",
        "Result": "csa.api.outcomes",
        "Session": "csa.api.session",
        "create_agent": "csa.api.agent",
    }

    def __getattr__(name):
        """The API is imported on first use, so that the command line does not pay for it."""
        if name not in _MODULES:
            raise AttributeError(f"module 'csa' has no attribute {name!r}")
        return getattr(__import__(_MODULES[name], fromlist=[name]), name)
