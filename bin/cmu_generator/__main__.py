"""Trains the generator that ships. Stopped and started again, it goes on where it was.

python -m bin.cmu_generator --cmu=FOLDER --work=FOLDER

What is finished in the work folder is not made again, so take a new one after any change.
"""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mpxjax.generator import checkpoint
from mpxjax.generator.corpus import Corpus
from mpxjax.generator.finetuning import finetune
from mpxjax.generator.fitting import Run
from mpxjax.generator.model import Generator
from mpxjax.generator.pretraining import pretrain
from mpxjax.generator.settings import ADAPTATIONS, SIZES

from . import cast
from .vocabulary import with_vocabulary

BASE_STEPS, BASE_BATCH = 7000, 64
ADAPTER_STEPS, ADAPTER_BATCH = 2600, 32


def trained(path: Path, steps: int, batch: int, train: Callable[[Run], Generator]) -> Generator:
    if not path.exists():
        with tqdm(total=steps, desc=path.stem) as bar:
            state = path.with_suffix(".training.npz")
            run = Run(steps, batch, state=state, report=lambda step, _: bar.update(step - bar.n))
            checkpoint.save(train(run), path)
        state.unlink(missing_ok=True)
    return checkpoint.load(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cmu", required=True, type=Path, help="BVH files such as 02_01.bvh.")
    parser.add_argument("--work", required=True, type=Path, help="Gets generator.npz.")
    options = parser.parse_args()
    logging.getLogger("mpxjax").setLevel(logging.ERROR)
    clips = cast.captioned_clips(options.cmu)

    def train_base(run: Run) -> Generator:
        return pretrain(Corpus(clips), SIZES["small"], run)

    def train_adapters(run: Run) -> Generator:
        return finetune(base, Corpus(cast.for_finetuning(clips)), ADAPTATIONS["small"], run)

    base = trained(options.work / "base.npz", BASE_STEPS, BASE_BATCH, train_base)
    tuned = trained(options.work / "tuned.npz", ADAPTER_STEPS, ADAPTER_BATCH, train_adapters)
    checkpoint.save(with_vocabulary(tuned), options.work / "generator.npz", np.float16)


if __name__ == "__main__":
    main()
