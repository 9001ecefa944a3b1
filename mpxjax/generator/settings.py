"""The generator's sizes, and its presets for fine-tuning and for guidance."""

import dataclasses
from typing import NamedTuple

from mpxjax._errors import InputError

MINILM, CLIP = "sentence-transformers/all-MiniLM-L6-v2", "openai/clip-vit-base-patch32"
TEXT_WIDTHS = {MINILM: 384, CLIP: 512}
"""Of each text encoder's sentences, and of its words."""
SECONDS_RANGE = 0.5, 60.0
BASE_RATE = 2e-3
"""The peak learning rate of the base model."""


@dataclasses.dataclass(frozen=True)
class Architecture:
    width: int
    blocks: int
    heads: int
    feed_forward: int
    frames_a_token: int
    """MDM has 1. More make attention and every layer that many times cheaper."""
    window: int
    """The most frames that the denoiser sees at once."""
    text_encoder: str
    masks: bool = True
    """False for a model that was trained to attend to its padding, so always fills its window."""

    def __post_init__(self) -> None:
        *sizes, _, _ = dataclasses.astuple(self)
        if not all(isinstance(size, int) and 1 <= size <= 8192 for size in sizes):
            raise InputError(f"a network cannot have the sizes {sizes}. Give 1 to 8192 for each.")
        if self.width % (2 * self.heads) or self.window % (2 * self.frames_a_token):
            raise InputError(
                f"a width of {self.width} must be a multiple of twice the {self.heads} heads, and "
                f"a window of {self.window} of twice the {self.frames_a_token} frames a token."
            )
        if self.text_encoder not in TEXT_WIDTHS:
            raise InputError(f"the text encoder {self.text_encoder!r} is unknown. Upgrade mpxjax.")

    @property
    def text_width(self) -> int:
        return TEXT_WIDTHS[self.text_encoder]


SIZES = {
    "small": Architecture(256, 4, 4, 512, frames_a_token=4, window=80, text_encoder=MINILM),
    "mdm": Architecture(512, 8, 4, 1024, frames_a_token=1, window=196, text_encoder=MINILM),
}


@dataclasses.dataclass(frozen=True)
class Adaptation:
    """How the adapters are trained."""

    cohesion: float
    """λ of equation 7."""
    rate: float
    muon: bool
    """Or else AdamW."""
    own_example: float
    """How often the example is another crop of the target, and not its persona's other content."""
    fused_example: float
    """How often it is a blend of those two, as fusion will give."""
    noisier: float = 1.0
    posture: float = 0.0
    """Both of `diffusion.loss`. A manner is settled at the noisiest steps, where it is a small
    part of the error beside the unknown timing, so the plain loss teaches it slowly."""
    visual: bool = True
    textual: bool = True


class Guidance(NamedTuple):
    """How the adapters are used."""

    text_scale: float
    """s_t of equation 4."""
    visual_scale: float
    """s_v of equation 5."""
    text: float
    """g_t of equation 8."""
    visual: float
    """g_v."""
    balance_of_one: float
    """b, with one example."""
    balance_of_several: float
    plain: float
    """MDM's own guidance, for a prompt without a persona."""
    nearest: int = 5
    """k of equation 9."""


ADAPTATIONS = {
    "small": Adaptation(
        cohesion=0.01,
        rate=2e-3,
        muon=True,
        own_example=0.1,
        fused_example=0.2,
        noisier=3.0,
        posture=5.0,
    ),
    "paper": Adaptation(cohesion=0.01, rate=1e-4, muon=False, own_example=1.0, fused_example=0.0),
}
GUIDANCES = {
    "small": Guidance(1.0, 1.0, 2.0, 2.5, 0.7, 0.5, plain=1.5),
    "paper": Guidance(0.3, 0.3, 10.0, 15.0, 0.7, 0.5, plain=2.5),
}
