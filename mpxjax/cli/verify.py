"""Check an output folder or a release for missing or damaged clips."""

import numpy as np

from mpxjax._errors import InputError
from mpxjax.cli import progress, stored_flags
from mpxjax.cli.console import log
from mpxjax.cli.flags import Flags
from mpxjax.io.files import user_path
from mpxjax.io.models import load_model
from mpxjax.runtime.devices import usable_cores
from mpxjax.store import layout
from mpxjax.store.reader import Store
from mpxjax.store.verification import verify

OPERANDS = "DIR"


_FRAMES_A_WORKER = 30_000
"""Fewer are checked sooner than a worker starts."""


FLAGS = [stored_flags.MODEL]


def run(values: Flags, operands: list[str]) -> int:
    if len(operands) != 1:
        raise InputError("give one folder: an output or a release.")
    path = user_path(operands[0])
    if not layout.run_path(path).exists() and not layout.results_root(path).is_dir():
        raise InputError(f"{path} is no output folder and no release. Check the path.")
    model = load_model(values.model)
    try:
        store = Store(path, model)
        table, _ = store.manifest, store.bodies
    except InputError as error:
        log.error("%s", error)
        return 1
    _ = store.model  # The wrong one is a wrong call, and no fault of each pair.

    pairs, bodies, clips = len(table["body"]), len(set(table["body"])), len(set(table["clip"]))
    frames = int(np.nansum(table["frames"]))
    faults, gap_mm, preview_deg = set[str](), np.nan, np.nan
    workers = min(usable_cores(), bodies, frames // _FRAMES_A_WORKER)
    with progress.bar(frames, "frames") as bar:
        for report in verify(store, workers):
            for fault in report.faults:
                if fault not in faults:
                    log.error("%s", fault)
                faults.add(fault)
            gap_mm = np.fmax(gap_mm, report.gap_mm)
            preview_deg = np.fmax(preview_deg, report.preview_deg)
            bar.update(report.frames)

    print(f"Checked {pairs} pairs of {clips} clips and {bodies} bodies. Faults: {len(faults)}.")
    if pairs < clips * bodies:
        print(f"The manifest does not list the other {clips * bodies - pairs} pairs of those.")
    if np.isfinite(gap_mm):
        print(f"BVH and parameters differ by at most {gap_mm:.2g} mm.")
    if np.isfinite(preview_deg):
        print(f"The viewer's rotations are off by at most {preview_deg:.2g} degrees.")
    return int(bool(faults))
