"""Records what the first release does, for `test_promises.py`. Run it with that release installed.

    python tests/released/make.py /tmp/example

The journal holds the clips' paths, so give a new folder whose name says nothing about you.
"""

import contextlib
import io
import json
import runpy
import sys
import tarfile
from pathlib import Path

import numpy as np

import mpxjax
from mpxjax.cli.main import main

HERE = Path(__file__).absolute().parent


def run(line):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(line.split()) == 0
    return printed.getvalue()


def write_clip(path, gait, frames):
    clip = mpxjax.demo_clip(gait)
    Path(path).parent.mkdir(exist_ok=True)
    np.savez(
        path,
        poses=clip.rotations[frames].reshape(-1, 165).astype("f4"),
        trans=(clip.root[frames] - clip.body.rest_joints[0]).astype("f4"),
        betas=clip.body.betas,
        gender="neutral",
        mocap_frame_rate=clip.fps,
    )


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def write_files():
    for performer, gait in ("p01", "walk"), ("p02", "run"):
        write_clip(f"clips/{performer}_calm_fw.npz", gait, slice(12))
        write_clip(f"training/{performer}_calm_fr.npz", gait, slice(12, 42))
        write_clip(f"training/{performer}_calm_bw.npz", gait, slice(42, 72))
    bodies = "1.72m:64kg,grid_h08_g07"
    run(f"retarget --motions=clips --bodies={bodies} --formats=npz,bvh,h5,humanml3d --out=out")
    run("pack out --to=release")
    run("persona train --motions=training --steps=30 --out=persona.npz")
    run("persona score persona.npz --motions=clips --retargeted=out --out=scores.csv")
    with tarfile.open(HERE / "files.tar.xz", "w:xz") as archive:
        for name in ("clips", "out", "release", "persona.npz", "scores.csv"):
            archive.add(name, filter=anonymous)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    with contextlib.chdir(folder):
        write_files()
        probes = runpy.run_path(HERE / "probes.py")
        lines = *probes["names"](), *probes["flags"](), *probes["routes"]("out")
        (HERE / "interface.txt").write_text("".join(f"{line}\n" for line in lines))
        (HERE / "terms.json").write_text(json.dumps(probes["terms"](), indent=2) + "\n")
