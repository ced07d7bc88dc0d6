"""Keeps the files of each check as soon as it ends, so that a run that is cut short loses none."""

import tarfile
from pathlib import Path

from harness import RAW

LARGEST_FILE_BYTES = {True: 8 << 20, False: 2 << 20}
ROOM_BYTES = 24 << 20


class Archives:
    """Failed checks have room of their own, and may keep larger files."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.room = {True: ROOM_BYTES, False: ROOM_BYTES}

    def keep(self, work: Path, has_failed: bool) -> None:
        """Small files come first, so that a large trace crowds out no log or raw buffer."""
        files = [file for file in (*work.glob("*.*"), *work.glob(f"{RAW}/*")) if file.is_file()]
        if not files:
            return
        with tarfile.open(self.folder / f"{work.name}.tar.xz", "w:xz", preset=1) as archive:
            for size, file in sorted((file.stat().st_size, file) for file in files):
                if size <= min(LARGEST_FILE_BYTES[has_failed], self.room[has_failed]):
                    self.room[has_failed] -= size
                    archive.add(file, str(file.relative_to(work.parent)))
