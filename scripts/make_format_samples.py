"""Write the files with which the Go readers are held to the formats' own writers.

usage, from the repository's root: python scripts/make_format_samples.py
"""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file


def write_safetensors(folder: Path) -> None:
    values = torch.tensor([[-1.5, 0], [2, 96]])
    names = ["float16", "bfloat16", "float32", "float64", "int64"]
    save_file({name: values.to(getattr(torch, name)) for name in names}, folder / "torch.safetensors")


def write_numpy(folder: Path) -> None:
    x = np.array([[1, -2, 3], [4, 5, -6], [7, 8, 9], [-10, 11, 12]])
    y = np.array([2, 0, 1, 2])
    images = np.arange(24, dtype=np.uint8).reshape(4, 2, 3) * 11

    np.save(folder / "X_train.npy", x.astype("<f4"))
    np.save(folder / "y_train.npy", y)
    np.save(folder / "table.npy", np.column_stack([x, y]).astype(">f8"))
    np.save(folder / "by_column.npy", np.asfortranarray(np.column_stack([x, y]).astype("<i2")))
    np.savez(folder / "unnamed.npz", x.astype("<f2"), y.astype("u1")[:, None])
    np.savez_compressed(folder / "words.npz", data=x.astype("i1"), target=np.array(["née", "a", "b", "née"]))
    np.savez(folder / "keras.npz", x_train=images, y_train=y, x_test=np.asfortranarray(images[2:]), y_test=y[2:])
    np.savez(folder / "pickled.npz", x=x, y=y.astype(object))
    np.savez(folder / "one_hot.npz", x=x, y=np.eye(3)[y])


write_safetensors(Path("internal/safetensors/testdata"))
write_numpy(Path("worker/internal/data/testdata"))
