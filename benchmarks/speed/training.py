"""Training, beside the loop that a team would write with torch and Pillow."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from PIL import Image, ImageEnhance

from benchmarks.speed.figures import Row, Run, interleave
from cloud_trainer.data.labels import Example
from cloud_trainer.data.photos import Photos
from cloud_trainer.demo.synthetic import paint
from cloud_trainer.networks.backbone import pool
from cloud_trainer.training.checkpoint import Checkpoint
from cloud_trainer.training.descent import best_device
from cloud_trainer.training.finetune import Learner, finetune
from cloud_trainer.training.recipe import Recipe
from cloud_trainer.training.start import starting_trunk
from edge_agent.bundle import Bundle

PHOTOS = 16


def measure(run: Run) -> Iterator[Row | str]:
    saved = Bundle.open(run.bundle).manifest.training["recipe"]
    shape = {name: saved[name] for name in ("backbone", "blocks", "size")}
    recipe = Recipe(**shape, weights=run.bundle, epochs=1 if run.quick else 3)
    if run.data:
        sets = {"camera-size": run.data / "idrid" / "camera", "512 px": run.data / "deepdrid" / "images"}
    else:
        sets = {"painted 512 px": run.folder}
        for number in range(PHOTOS):
            (run.folder / f"{number}.jpg").write_bytes(paint(number % 5, number))
    for name, folder in sets.items():
        files = (sorted(folder.glob("*.jpg")) * PHOTOS)[:PHOTOS]
        trials = {"ours": partial(ours, files, recipe, run), "plain": partial(plain, files, recipe)}
        rates = interleave(trials, 1 if run.quick else 2)
        yield Row(f"Training on {name} photos", "a second", *rates.values(), "torch, Pillow", least_ratio=2)
    yield (
        f"Both train the model's backbone, with its stem frozen and no teacher, on {PHOTOS} photos for "
        f"{recipe.epochs} epochs. Reading the photos is included, and so are our checkpoints."
    )


def ours(files, recipe, run):
    learner, checkpoint = Learner(starting_trunk(recipe), 5), Checkpoint(run.folder / "checkpoint", "")
    checkpoint.file.unlink(missing_ok=True)
    started = time.perf_counter()
    examples = [Example(file, n % 5, str(n), "", "") for n, file in enumerate(files)]
    finetune(learner, Photos(examples, recipe.preparation), recipe, checkpoint)
    return len(files) * recipe.epochs / (time.perf_counter() - started)


class PlainPhotos(torch.utils.data.Dataset):
    def __init__(self, files, size):
        self.files, self.size = files, size

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        photo = Image.open(self.files[index]).convert("RGB").resize((self.size,) * 2, Image.BILINEAR)
        photo = ImageEnhance.Brightness(photo.rotate(360 * torch.rand(1).item())).enhance(1.1)
        return torch.from_numpy(np.array(photo)).permute(2, 0, 1) / 255, index % 5


def plain(files, recipe):
    device = best_device()
    trunk = starting_trunk(recipe).to(device)
    outputs = torch.nn.Linear(2 * trunk.channels, 5, device=device)
    optimiser = torch.optim.AdamW([*trunk.parameters(), *outputs.parameters()])
    started = time.perf_counter()
    photos = PlainPhotos(files, recipe.size)
    loader = torch.utils.data.DataLoader(
        photos,
        recipe.batch_size,
        True,
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    for _ in range(recipe.epochs):
        for images, grades in loader:
            optimiser.zero_grad()
            scores = outputs(pool(trunk(images.to(device))))
            loss = torch.nn.functional.cross_entropy(scores, grades.to(device))
            loss.backward()
            optimiser.step()
            loss.item()  # a GPU's work is only queued until something is read
    return len(files) * recipe.epochs / (time.perf_counter() - started)
