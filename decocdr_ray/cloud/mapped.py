"""A model's large arrays as files that all processes of a node map, so that they share them."""

import dataclasses
import fcntl
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import faiss
import numpy as np

from decocdr_ray.cloud.model import Model

_SPARE_ROWS = 200_000  # for items that are added later; a hole in the file until then


def mapped(model: Model, maps: Path, version: str, digest: str) -> Model:
    """The same model with spare rows in its pool. What a process writes there, it alone sees.

    `digest` stands for the version's content. The first process to come writes the files.
    """
    arrays = model.pool.arrays()
    with _locked(maps):
        (folder := maps / f"{version}-{digest}").mkdir(exist_ok=True)
        for name, array in arrays.items():
            file = _written(folder / f"{name}.npy", partial(_write_array, array))
            arrays[name] = np.asarray(np.load(file, mmap_mode="c"))
        file = _written(folder / "index", partial(faiss.write_index, model.retriever.index))
        index = faiss.read_index(file, faiss.IO_FLAG_MMAP_IFC)
    return dataclasses.replace(
        model,
        pool=model.pool.with_arrays(arrays),
        retriever=dataclasses.replace(model.retriever, index=index),
    )


def unmap(maps: Path, version: str) -> None:
    """Processes that still use its files keep them until they let go."""
    with _locked(maps):
        for folder in maps.glob(f"{version}-*"):
            shutil.rmtree(folder)


@contextmanager
def _locked(maps: Path) -> Iterator[None]:
    maps.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (maps / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _written(file: Path, write: Callable[[str], None]) -> str:
    if not file.exists():
        draft = file.with_suffix(".draft")
        write(str(draft))
        draft.replace(file)
    return str(file)


def _write_array(array: np.ndarray, path: str) -> None:
    shape = len(array) + _SPARE_ROWS, *array.shape[1:]
    offset = np.lib.format.open_memmap(path, "w+", array.dtype, shape).offset
    with Path(path).open("r+b") as file:  # through the map, a full disk would kill the process
        file.seek(offset)
        array.tofile(file)
