"""One reader a format. Each maps split names (train, val, test, or all) to parts."""

from pathlib import Path

from misgiving.data.chunks import Part
from misgiving.data.readers import folder, idx, npz
from misgiving.errors import DataError, MissingDataError


def read(path: Path) -> dict[str, Part]:
    """Open an image, a folder of images, Parquet files, idx files or an .npz file."""
    path = path.expanduser()
    if not path.exists():
        raise MissingDataError(f"{path} does not exist.")
    if path.suffix.lower() == ".npz" and path.is_file():
        return npz.read(path)
    files = folder.list_files(path) if path.is_dir() else [path]
    tables = [file for file in files if file.suffix.lower() == ".parquet"]
    images = folder.only_images(files) if path.is_dir() or not tables else []
    # A table of results beside the images is a stray file; a figure beside tables of images is one too.
    if tables:
        from misgiving.data.readers import parquet  # pyarrow is slow to import

        if tables := [table for table in tables if not images or parquet.holds_images(table)]:
            return parquet.read(path, tables)
    if images or path.is_file():
        return folder.read(path, images or files)
    if parts := idx.read(files):
        return parts
    raise DataError(f"{path} holds no images, Parquet files or idx files.")
