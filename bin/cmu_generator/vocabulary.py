"""Lets the generator match a prompt to an action, by many more words than it trained on."""

import collections
import dataclasses
import tomllib
from pathlib import Path

import numpy as np

from mpxjax.generator.corpus import mirrored_text
from mpxjax.generator.model import Generator
from mpxjax.generator.text import load_text_encoder

from .cast import ACTIONS

VOCABULARY = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text(encoding="utf-8"))

_SUBJECTS_A_WORDING = 8
_SHRINKAGE = 3.0


def wordings() -> dict[str, list[str]]:
    found = collections.defaultdict[str, set[str]](set)
    for name, action in ACTIONS["actions"].items():
        own = [*action["wordings"], *VOCABULARY["wordings"].get(name, [])]
        found[name].update(own)
        found[mirrored_text(name)].update(map(mirrored_text, own))
    return {name: sorted(each) for name, each in found.items()}


def with_vocabulary(generator: Generator) -> Generator:
    known, embed = wordings(), load_text_encoder(generator.architecture.text_encoder).embed
    pairs = [(at, each) for at, name in enumerate(generator.actions.names) for each in known[name]]
    texts = []
    for _, wording in pairs:
        # A wording and its mirror image get the same subjects, so that neither side is favoured.
        random = np.random.default_rng(list(min(wording, mirrored_text(wording)).encode()))
        subjects = random.choice(VOCABULARY["subjects"], _SUBJECTS_A_WORDING, replace=False)
        texts += [f"{subject} {wording}" for subject in subjects]
    sentences = embed(texts).reshape(len(pairs), _SUBJECTS_A_WORDING, -1).astype(float)

    # The directions in which who does it changes a sentence must not count.
    means = sentences.mean(1)
    by_subject = np.cov(np.concatenate(sentences - means[:, None]), rowvar=False)
    floor = _SHRINKAGE * np.concatenate(sentences).var(0).mean()
    damping = floor * np.linalg.inv(by_subject + floor * np.eye(len(by_subject)))
    offsets = means - np.asarray(generator.whitening.mean)
    keys = offsets @ damping / np.sqrt(np.sum(offsets @ damping * offsets, 1, keepdims=True))
    owners = np.array([at for at, _ in pairs])
    actions = generator.actions._replace(keys=keys.astype(np.float32), owners=owners, snaps=True)
    return dataclasses.replace(generator, actions=actions)
