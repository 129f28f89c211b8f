"""The notices that an ending still owes: `--wake` and `--on-finish`.

Each is an empty file, made before the ending is stored. Whoever removes it gives the notice, so that happens once,
and a launcher that is killed first leaves it to the next verb.
"""

import os

from csa.store.layout import ON_FINISH_DUE, WAKE_DUE
from csa.types.task import Attempt


def promise_notices(attempt_folder: str, attempt: Attempt) -> None:
    """Call before the attempt's ending is first stored."""
    wanted = {WAKE_DUE: attempt.wake, ON_FINISH_DUE: attempt.on_finish is not None}
    for name, is_wanted in wanted.items():
        if is_wanted:
            os.close(os.open(f"{attempt_folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600))
