"""A node's own ext4, on a loop device, which can be filled or lose its power."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.processes import run, wait_until

_BYTES = 512 << 20
_BLOCK_BYTES = 4096


class Disk:
    def __init__(self, image: Path, mount_point: Path) -> None:
        self.root = mount_point
        self._image = image
        mount_point.mkdir(parents=True)
        with image.open("wb") as file:
            file.truncate(_BYTES)
        lazily = "lazy_itable_init=1,lazy_journal_init=1,nodiscard"
        run(["mkfs.ext4", "-q", "-m0", f"-b{_BLOCK_BYTES}", "-Jsize=8", "-E", lazily, str(image)])
        self._mount()

    @contextmanager
    def without_power(self) -> Iterator[None]:
        """Freeze its writer before this, and kill it inside.

        Afterwards the disk holds what had reached the device on entry. What was only in the page
        cache goes to the old image, which is thrown away.
        """
        copy = self._image.with_suffix(".copy")

        # A copy across a write, such as a commit of the journal, is of no one moment.
        def copied_at_rest() -> bool:
            before = self._writes()
            run(["cp", "--sparse=always", str(self._image), str(copy)])
            return before is not None and before == self._writes()

        wait_until(f"{self._image} is copied between two writes", copied_at_rest, interval_s=0)
        yield
        # Lazily, as the kernel closes a dead process's io_uring files a little later.
        run(["umount", "--lazy", str(self.root)])
        copy.replace(self._image)
        self._mount()

    @contextmanager
    def filled(self, leaving_bytes: int) -> Iterator[None]:
        filler = self.root / "filler"
        with filler.open("wb") as file:
            length, step = 0, _BYTES
            while step >= _BLOCK_BYTES:
                try:
                    os.posix_fallocate(file.fileno(), length, step)
                    length += step
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    step //= 2
            if leaving_bytes:
                file.truncate(max(length - leaving_bytes, 0))
        try:
            yield
        finally:
            filler.unlink()

    def _mount(self) -> None:
        # `mount` has the kernel free the loop device along with the last use of the file system.
        run(["mount", "-o", "loop,noinit_itable", str(self._image), str(self.root)])

    def _writes(self) -> int | None:
        """How many the device has completed, or `None` while a request is in flight."""
        device = self.root.stat().st_dev
        counts = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text()
        completed, in_flight = (int(counts.split()[field]) for field in (4, 8))
        return None if in_flight else completed
