"""What files held at the start: from the baseline's own copies, or worked out from the blobs in the index."""

from collections.abc import Callable, Iterable, Iterator

from csa.repo.baseline import Baseline
from csa.repo.blobs import read_checked_out
from csa.repo.checkout import PrivateGit
from csa.repo.copies import unpack_image
from csa.repo.image import OTHER, Image, signature_image, unread_image

Original = tuple[Image | None, bytes | None]


def read_originals(
    baseline: Baseline, paths: Iterable[str], git_for: Callable[[str], PrivateGit]
) -> Iterator[tuple[str, Original]]:
    """Each path with its image (None if there was no file) and its content (None if that is not to be had)."""
    in_index = []
    for path in paths:
        image = _recorded_image(baseline, path)
        if path in baseline.clean or (path in baseline.dirty and image and image.is_exact and image.offset is None):
            in_index.append(path)
        else:
            yield path, (image, baseline.vault.find(image) if image else None)
    for prefix, inside in baseline.by_checkout(in_index).items():
        missing = {prefix + path for path in inside}
        for path, (image, content) in read_checked_out(git_for(prefix), inside):
            path = prefix + path
            if path in missing:
                missing.remove(path)
                known = _recorded_image(baseline, path) if path in baseline.images else image
                yield path, (known, content if known and known.digest == image.digest else None)
        for path in missing:
            yield path, (_recorded_image(baseline, path) or unread_image(OTHER, 0, "lost"), None)


def _recorded_image(baseline: Baseline, path: str) -> Image | None:
    if path in baseline.images:
        return unpack_image(baseline.images[path])
    return signature_image(baseline.signatures[path]) if path in baseline.signatures else None
