"""Labels a lineup's pictures, and writes them as a contact sheet or an animation. Needs Pillow."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mpxjax.io.files import whole_file
from mpxjax.motion.verdict import LIMITS, OK, verdict
from mpxjax.view.lineup import Lineup
from mpxjax.view.scene import Figure

Ink = tuple[int, int, int]
Box = tuple[int, int, int]
"""Left, top and width, in pixels."""

_PAPER, _INK, _FAINT_INK, _RED_INK = (255, 255, 255), (30, 36, 48), (104, 112, 126), (200, 30, 30)
_ORANGE_INK = (196, 92, 0)
_KEY = {"Red: a limb in the body": _RED_INK, "Orange: below the floor": _ORANGE_INK}
_SMALLEST_TEXT_PX = 8
_GIF_TICK_MS = 10

_font = functools.cache(ImageFont.load_default)


class Page:
    """The bodies' names and verdicts, a row of panels for each frame, and a key."""

    def __init__(self, lineup: Lineup, clip: str) -> None:
        self._lineup, self._clip = lineup, clip
        self._panel_height = lineup.panels[0].camera.shape[0]
        self._text_px = max(round(self._panel_height / 27), _SMALLEST_TEXT_PX)
        widths = [panel.camera.shape[1] for panel in lineup.panels]
        gap = self._text_px // 2
        *self._lefts, self._width = np.cumsum([gap, *np.add(widths, gap)]).tolist()
        self._header, self._footer = round(4.6 * self._text_px), round(1.6 * self._text_px)
        self._row_height = self._panel_height + round(3.2 * self._text_px)

    def size(self, rows: int) -> tuple[int, int]:
        return self._width, self._header + rows * self._row_height + self._footer

    def draw(self, frames: Sequence[int]) -> Image.Image:
        image = Image.new("RGB", self.size(len(frames)), _PAPER)
        pen = ImageDraw.Draw(image)
        for panel, left in zip(self._lineup.panels, self._lefts, strict=True):
            figure, width = panel.figures[-1], panel.camera.shape[1]
            name = self._clip if figure.kind == "source" else figure.body.name
            found = verdict(figure.stored)
            notes = (name, _FAINT_INK), (found, _FAINT_INK if found == OK else _RED_INK)
            self._caption(pen, (left, self._text_px // 4, width), figure.size, *notes)
        for row, frame in enumerate(frames):
            top, pictures = self._header + row * self._row_height, self._lineup.draw(frame)
            for panel, left, picture in zip(
                self._lineup.panels, self._lefts, pictures, strict=True
            ):
                image.paste(Image.fromarray(np.rint(255 * picture).astype(np.uint8)), (left, top))
                for place, figure in enumerate(panel.figures):
                    box = left + place * panel.place_px, top + self._panel_height, panel.place_px
                    self._caption(pen, box, figure.kind, _note(figure, frame))
        right, font = float(image.width), self._font(0.8)
        for text, ink in reversed(_KEY.items()):
            right -= self._text_px + font.getlength(text)
            pen.text((right, image.height - self._footer / 2), text, ink, font, anchor="lm")
        return image

    def _font(self, size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
        return _font(max(round(size * self._text_px), _SMALLEST_TEXT_PX))

    def _caption(
        self, pen: ImageDraw.ImageDraw, box: Box, title: str, *notes: tuple[str, Ink]
    ) -> None:
        """Centred lines. One that is too long loses its start, where names tend to agree."""
        left, top, width = box
        for line, (text, ink) in enumerate([(title, _INK), *notes]):
            size, down = 0.85 if line else 1.1, 1.4 + 1.2 * line
            text, font = "".join(c if c.isprintable() else "?" for c in text), self._font(size)
            while len(text) > len("...") and font.getlength(text) > width:
                text = "..." + text[4:]
            pen.text((left + width / 2, top + down * self._text_px), text, ink, font, anchor="ms")


def _note(figure: Figure, frame: int) -> tuple[str, Ink]:
    if figure.kind == "source":
        return f"frame {frame}, {frame / figure.fps:.2f} s", _FAINT_INK
    if figure.faults.is_sunk(frame):
        return f"{figure.faults.floor_depth_cm[frame]:.1f} cm below floor", _ORANGE_INK
    depth_cm = figure.faults.skin_depth_cm[frame]
    is_deep = depth_cm > LIMITS["skin_depth_cm"]
    return f"{depth_cm:.1f} cm in body", _RED_INK if is_deep else _FAINT_INK


def write_sheet(path: Path, page: Page, frames: Sequence[int]) -> None:
    with whole_file(path) as stream:
        page.draw(frames).save(stream, "PNG", optimize=True)


def write_animation(path: Path, page: Page, frames: Iterable[int], ends_s: Sequence[float]) -> None:
    """Each frame is shown until its time in `ends_s`."""
    # A GIF counts in hundredths of a second. Rounding the times, not the delays, avoids drift.
    ticks = np.rint(np.array([0, *ends_s]) * 1000 / _GIF_TICK_MS).astype(int)
    # Browsers stretch a delay of under two ticks to ten.
    delays_ms = (np.diff(ticks).clip(2) * _GIF_TICK_MS).tolist()
    method = Image.Quantize.MAXCOVERAGE
    first, *rest = (page.draw([frame]).quantize(method=method) for frame in frames)
    with whole_file(path) as stream:
        duration = delays_ms if rest else delays_ms[0]
        first.save(stream, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
