"""The twin's `DataLoader`, with the recipe's augmentation in OpenCV, which is faster at it than Pillow."""

import os
import random
from pathlib import Path

import cv2
import numpy as np
from torch.utils.data import DataLoader, Dataset, RandomSampler

Triple = tuple[np.ndarray, np.ndarray, np.ndarray]

SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


class AugmentedFiles(Dataset):
    """With `decode_once` it keeps the resized pictures, as we do. The papers' loaders decode them in every epoch."""

    def __init__(self, folder: Path, size: int, *, decode_once: bool) -> None:
        self._folder, self._size = folder, size
        self._stems = sorted(file.stem for file in (folder / "RGB").iterdir())
        self._decoded = [self._decode(stem) for stem in self._stems] if decode_once else None

    def __len__(self) -> int:
        return len(self._stems)

    def __getitem__(self, index: int) -> Triple:
        triple = self._decoded[index] if self._decoded else self._decode(self._stems[index])
        motion = _random_motion(self._size)
        rgb, depth, mask = (cv2.warpAffine(each, motion, (self._size, self._size)) for each in triple)
        return _enhance(rgb), depth, mask

    def _decode(self, stem: str) -> Triple:
        files = [self._folder / name for name in (f"RGB/{stem}.jpg", f"depth/{stem}.png", f"GT/{stem}.png")]
        decoded = (np.asarray(cv2.imread(str(file), cv2.IMREAD_UNCHANGED)) for file in files)
        bgr, distance, mask = (cv2.resize(each, (self._size, self._size)) for each in decoded)
        depth = (distance.max() - distance) / np.float32(np.ptp(distance))
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), depth, mask


def loader(folder: Path, batch_size: int, size: int, *, tuned: bool, device: str) -> DataLoader:
    """Shuffled epochs end to end, so that the workers never stop between two."""
    cv2.setNumThreads(0)  # Its threads would fight PyTorch's, and do not survive a fork.
    dataset = AugmentedFiles(folder, size, decode_once=tuned)
    return DataLoader(
        dataset,
        batch_size,
        sampler=RandomSampler(dataset, num_samples=10**9),
        num_workers=1 if device == "cpu" else min(12, os.cpu_count() or 1),  # On a CPU one keeps up, with ease.
        multiprocessing_context="fork",
        pin_memory=device == "cuda",
    )


def _random_motion(size: int) -> np.ndarray:
    """Flip, crop and rotation as one resampling."""
    cropped, degrees = random.uniform(0, 0.06), random.uniform(-15, 15) * (random.random() < 0.2)
    motion = np.asarray(cv2.getRotationMatrix2D((size / 2, size / 2), degrees, 1 / (1 - cropped)), float)
    motion[:, 2] += [random.uniform(-0.5, 0.5) * cropped * size for _ in range(2)]
    return motion @ [[-1, 0, size - 1], [0, 1, 0], [0, 0, 1]] if random.random() < 0.5 else motion


def _enhance(rgb: np.ndarray) -> np.ndarray:
    """Brightness, contrast, saturation and sharpness."""
    rgb = cv2.convertScaleAbs(rgb, alpha=random.uniform(0.5, 1.5))
    rgb = _away_from(np.full_like(rgb, np.mean(cv2.mean(rgb)[:3])), rgb, random.uniform(0.5, 1.5))
    rgb = _away_from(cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), rgb, random.uniform(0, 2))
    return _away_from(cv2.filter2D(rgb, -1, SMOOTH), rgb, random.uniform(0, 3))


def _away_from(base: np.ndarray, rgb: np.ndarray, factor: float) -> np.ndarray:
    return cv2.addWeighted(rgb, factor, base, 1 - factor, 0)
