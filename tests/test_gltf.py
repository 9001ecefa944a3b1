import dataclasses
import json
import os
import struct
import subprocess

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mpxjax
import reference
import smplx_jax
from helpers import missing, remake, write_amass
from mpxjax.motion.result import unchanged

VALIDATE = """
const [module, file] = process.argv.slice(1);
require(module).validateBytes(new Uint8Array(require("fs").readFileSync(file)))
  .then(report => console.log(JSON.stringify(report.issues)));
"""


def validator_messages(path):
    """Of the Khronos validator."""
    if not os.environ.get("GLTF_VALIDATOR"):
        missing("set GLTF_VALIDATOR to the folder of the npm package gltf-validator")
    call = ["node", "-e", VALIDATE, os.path.realpath(os.environ["GLTF_VALIDATOR"]), path]
    return json.loads(subprocess.run(call, capture_output=True, check=True).stdout)["messages"]


class Glb:
    """A reader that follows the glTF specification, and shares nothing with the writer."""

    def __init__(self, path):
        content = path.read_bytes()
        (length,) = struct.unpack_from("<I", content, 12)
        self.json, self.binary = json.loads(content[20 : 20 + length]), content[28 + length :]
        (self.animation,), (self.skin,) = self.json["animations"], self.json["skins"]
        (self.surface,) = self.json["meshes"][0]["primitives"]
        self.times = self.array(self.animation["samplers"][0]["input"])[:, 0]
        self.tracks = {
            (channel["target"]["node"], channel["target"]["path"]): self.array(
                self.animation["samplers"][channel["sampler"]]["output"]
            )
            for channel in self.animation["channels"]
        }

    def array(self, index):
        accessor = self.json["accessors"][index]
        kind = {5121: "u1", 5123: "<u2", 5125: "<u4", 5126: "<f4"}[accessor["componentType"]]
        width = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}[accessor["type"]]
        start = self.json["bufferViews"][accessor["bufferView"]]["byteOffset"]
        values = np.frombuffer(self.binary, kind, accessor["count"] * width, start)
        return values.reshape(-1, width).copy()

    def attribute(self, name):
        return self.array(self.surface["attributes"][name])

    def joint_matrices(self):
        """(frame, joint, 4, 4), turned into the Z-up world."""
        world = {}

        def visit(index, parent):
            node, local = self.json["nodes"][index], np.tile(np.eye(4), (len(self.times), 1, 1))
            local[:, :3, :3] = Rotation.from_quat(self.tracks[index, "rotation"]).as_matrix()
            local[:, :3, 3] = self.tracks.get((index, "translation"), node["translation"])
            world[index] = parent @ local
            for child in node.get("children", []):
                visit(child, world[index])

        visit(self.skin["skeleton"], np.eye(4)[[0, 2, 1, 3]] * [[1], [-1], [1], [1]])
        return np.stack([world[index] for index in self.skin["joints"]], axis=1)

    def vertices(self, frame):
        unbind = self.array(self.skin["inverseBindMatrices"]).reshape(-1, 4, 4).swapaxes(1, 2)
        matrices = (self.joint_matrices()[frame] @ unbind)[self.attribute("JOINTS_0")]
        rest = np.pad(self.attribute("POSITION"), ((0, 0), (0, 1)), constant_values=1)
        return np.einsum("vk,vkab,vb->va", self.attribute("WEIGHTS_0"), matrices, rest)[:, :3]


@pytest.fixture(scope="module")
def result(walk, heavy):
    return unchanged(walk, heavy)


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("glb") / "walk.glb"
    mpxjax.save(result, path)
    return path


def test_the_validator_has_nothing_to_say(saved):
    assert validator_messages(saved) == []


def test_the_validator_notices_a_broken_file(saved, tmp_path):
    broken = tmp_path / "broken.glb"
    broken.write_bytes(saved.read_bytes().replace(b'"skeleton":0', b'"skeleton":9'))
    assert "SKIN_SKELETON_INVALID" in [message["code"] for message in validator_messages(broken)]


def test_joints_and_times_are_those_of_the_npz(result, saved, model, tmp_path):
    mpxjax.save(result, tmp_path / "walk.npz")
    glb = Glb(saved)
    expected = reference.npz_joints(tmp_path / "walk.npz", model)
    assert np.abs(glb.joint_matrices()[..., :3, 3] - expected).max() < 1e-6
    np.testing.assert_allclose(glb.times, np.arange(144) / 30, atol=1e-6)
    names = [glb.json["nodes"][index]["name"] for index in glb.skin["joints"]]
    assert names == list(smplx_jax.JOINT_NAMES)
    assert glb.animation["name"] == result.clip.name


@pytest.mark.parametrize("frame", [0, 127])
def test_the_skin_is_the_models(result, saved, model, frame):
    body = result.body
    trans = result.root[frame] - body.rest_joints[0]
    expected = smplx_jax.skin(model.arrays, body.betas, result.rotations[frame], trans)
    gaps_mm = 1000 * np.linalg.norm(Glb(saved).vertices(frame) - np.asarray(expected), axis=1)
    has_four_or_fewer = np.count_nonzero(model.arrays.weights, axis=1) <= 4
    assert gaps_mm[has_four_or_fewer].max() < 0.01
    assert gaps_mm.max() < 10


def test_the_bind_pose_stands_on_the_floor_and_faces_outwards(saved, heavy):
    glb = Glb(saved)
    vertices, normals = glb.attribute("POSITION"), glb.attribute("NORMAL")
    heights = [vertices[:, 1].min(), vertices[:, 1].max()]
    np.testing.assert_allclose(heights, [0, heavy.measures.height_m], atol=1e-5)
    assert normals[vertices[:, 1].argmax(), 1] > 0.95
    triangles = vertices[glb.array(glb.surface["indices"]).reshape(-1, 3)]
    assert 1000 * np.linalg.det(triangles).sum() / 6 == pytest.approx(heavy.measures.mass_kg, 0.02)


def test_quaternions_keep_their_sign_through_full_turns(result, tmp_path):
    spin = Rotation.from_rotvec(np.linspace(0, 6 * np.pi, 144)[:, None] * [0, 0, 1]).as_rotvec()
    rotations = np.repeat(spin[:, None], 55, axis=1)
    mpxjax.save(dataclasses.replace(result, rotations=rotations), tmp_path / "spin.glb")
    tracks = Glb(tmp_path / "spin.glb").tracks
    keys = np.array([tracks[joint, "rotation"] for joint in range(55)])
    assert (keys[:, 1:] * keys[:, :-1]).sum(-1).min() > 0.99


def test_the_command_writes_a_clip_of_one_frame(command, walk, tmp_path):
    clip = write_amass(tmp_path / "pose é.npz", remake(walk, slice(40, 41)))
    np.savez(tmp_path / "own.npz", betas=walk.body.betas)
    out = tmp_path / "out"
    flags = f"--motions={clip}", f"--bodies={tmp_path / 'own.npz'}", f"--out={out}"
    assert command(*flags, "--formats=glb")[0] == 0
    (path,) = (out / "smpl_skeleton/glb/own").iterdir()
    glb = Glb(path)
    assert glb.times.tolist() == [0] and glb.animation["name"] == path.stem
    np.testing.assert_allclose(glb.joint_matrices()[0, 0, :3, 3], walk.root[40], atol=1e-5)
    status, _, error = command(out, f"--html={tmp_path}/a.html", name="view")
    assert status == 2 and "npz among the --formats" in error
    assert validator_messages(path) == []
