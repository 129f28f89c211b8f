"""Hand one bounded task to a coding agent and get back a verdict that can be trusted."""

__version__ = "0.3.0"
__all__ = [
    "Applied",
    "Capabilities",
    "CapabilityUnsupportedError",
    "Cleaning",
    "Event",
    "FileChange",
    "Initialised",
    "PermissionRequest",
    "PermissionResponse",
    "Refusal",
    "Result",
    "Session",
    "create_agent",
    "delegate",
    "init",
    "open_task",
    "review",
    "verify",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.api.entry_points import create_agent, delegate, init, open_task, review, verify
    from csa.api.outcomes import Event, Result
    from csa.api.session import Session
    from csa.errors import CapabilityUnsupportedError, Refusal
    from csa.providers.base import Capabilities
    from csa.tasks.clean import Cleaning
    from csa.tasks.diff_apply import Applied
    from csa.tasks.init import Initialised
    from csa.types.permission import FileChange, PermissionRequest, PermissionResponse
else:
    _MODULES = {
        "Applied": "csa.tasks.diff_apply",
        "Capabilities": "csa.providers.base",
        "CapabilityUnsupportedError": "csa.errors",
        "Cleaning": "csa.tasks.clean",
        "Event": "csa.api.outcomes",
        "FileChange": "csa.types.permission",
        "Initialised": "csa.tasks.init",
        "PermissionRequest": "csa.types.permission",
        "PermissionResponse": "csa.types.permission",
        "Refusal": "csa.errors",
        "Result": "csa.api.outcomes",
        "Session": "csa.api.session",
        "create_agent": "csa.api.entry_points",
        "delegate": "csa.api.entry_points",
        "init": "csa.api.entry_points",
        "open_task": "csa.api.entry_points",
        "review": "csa.api.entry_points",
        "verify": "csa.api.entry_points",
    }

    def __getattr__(name):
        """The API is imported on first use, so that the command line does not pay for it."""
        if name not in _MODULES:
            raise AttributeError(f"module 'csa' has no attribute {name!r}")
        return getattr(__import__(_MODULES[name], fromlist=[name]), name)
