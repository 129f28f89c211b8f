import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit(
        '{"error": "csa needs Python 3.10 or later.", "code": "old_python", "hint": "Run it with a newer python3."}'
    )

from csa.cli.main import main

sys.exit(main())
