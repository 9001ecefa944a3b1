"""A program that was written for the first release. It must run unchanged on every later one.

It writes into the current folder.
"""

import pickle
from pathlib import Path

import jax
import numpy as np
from numpy.testing import assert_allclose

import mpxjax
import smplx_jax
from mpxjax import energy


def short_walk():
    walk = mpxjax.demo_clip("walk", model=mpxjax.load_model(path=None))
    return mpxjax.make_clip(walk.rotations[:40], walk.root[:40], walk.fps, walk.body, name="short")


def copied(tree):
    return pickle.loads(pickle.dumps(jax.tree.map(lambda leaf: leaf, tree)))


def bodies_and_clips():
    model = mpxjax.load_model()
    assert isinstance(model, mpxjax.BodyModel) and model.identity.startswith(model.name)
    assert mpxjax.__version__[0].isdigit()
    body = copied(mpxjax.load_body("1.72m:64kg", model=model)).replace(name="me")
    assert isinstance(body, mpxjax.Body) and body.model.identity == model.identity
    assert (body.name, body.betas.shape, body.rest_joints.shape) == ("me", (10,), (55, 3))
    sizes = body.measures
    assert_allclose([sizes.height_m, sizes.mass_kg], [1.72, 64], rtol=0.01)
    assert 0 < sizes.hip_width_m < sizes.leg_m < sizes.hip_height_m
    assert_allclose(mpxjax.load_body(body.betas).rest_joints, body.rest_joints, atol=1e-6)

    clip = copied(short_walk()).replace(name="mine")
    assert isinstance(clip, mpxjax.Clip) and isinstance(clip.body_origin, str)
    assert (clip.name, clip.fps, clip.frames) == ("mine", 30, 40)
    assert (clip.rotations.shape, clip.root.shape) == ((40, 55, 3), (40, 3))
    assert_allclose(jax.jit(lambda clip: clip.root)(clip), clip.root, atol=1e-6)
    assert_allclose(jax.jit(lambda body: body.betas)(body), clip.body.betas, atol=1e-4)

    features = mpxjax.to_humanml3d(clip)
    back = mpxjax.from_humanml3d(features, model=model, name="back")
    assert features.shape == (back.frames, 263) and (back.name, back.fps) == ("back", 20)
    try:
        mpxjax.load_body("nobody")
    except mpxjax.InputError as error:
        assert isinstance(error, ValueError)
    else:
        raise AssertionError("an unknown body was loaded")


def files():
    clip = short_walk()
    result = mpxjax.retarget(clip, clip.body)
    assert result.status == "source" and mpxjax.to_humanml3d(result).shape[1] == 263
    for ending in ("npz", "bvh", "h5", "glb", "npy"):
        path = Path("saved/me" if ending in ("npz", "bvh") else "exported", f"walk.{ending}")
        mpxjax.save(result, path)
        assert path.stat().st_size
    assert mpxjax.load_clip("saved/me/walk.npz", model=None, fps=15, source_fps=30).frames == 20
    options = {"source_body": clip.body, "source_model": None, "skeleton_map": None}
    read = mpxjax.load_clip("saved/me/walk.bvh", up_axis="y", units="cm", stride=2, **options)
    assert_allclose(read.root, clip.root[::2], atol=0.03)
    assert "<html" in mpxjax.show([result], height=300).html

    dataset = pickle.loads(pickle.dumps(mpxjax.open_dataset("saved", model=None)))
    assert isinstance(dataset, mpxjax.Dataset) and len(dataset) == len(dataset.manifest["clip"])
    assert (dataset.bodies, dataset.clips) == (("me",), ("walk",))
    sample = dataset.read("me", "walk", frames=slice(5, 9))
    assert isinstance(sample, mpxjax.Sample)
    assert (sample.body, sample.clip, sample.fps) == ("me", "walk", 30)
    assert (sample.trans.shape, sample.betas.shape) == ((4, 3), (10,))
    assert_allclose(sample.poses, dataset[0].poses[5:9])
    assert_allclose(sample.poses, clip.rotations[5:9].reshape(4, 165), atol=1e-6)


def skinning():
    assert len(smplx_jax.JOINT_NAMES) == len(smplx_jax.PARENTS) == 55
    random = np.random.RandomState(0)
    arrays = {
        "v_template": random.normal(size=(3, 3)),
        "shapedirs": random.normal(size=(3, 3, 2)),
        "J_regressor": np.eye(3),
        "weights": np.eye(3),
        "f": np.array([[0, 1, 2]]),
        "kintree_table": np.array([[-1, 0, 1], [0, 1, 2]]),
    }
    model = copied(smplx_jax.from_arrays(arrays))
    model = model.replace(vertices=model.vertices + 1)
    assert isinstance(model, smplx_jax.Model) and model.parents == (-1, 0, 1)
    betas, pose, trans = np.ones(2, "f4"), np.zeros((3, 3), "f4"), np.ones(3, "f4")
    vertices, joints = smplx_jax.shape(model, betas)
    assert_allclose(vertices, arrays["v_template"] + 1 + arrays["shapedirs"].sum(-1))
    for function, rest in (smplx_jax.forward_kinematics, joints), (smplx_jax.skin, vertices):
        assert_allclose(jax.jit(function)(model, betas, pose, trans), rest + 1, atol=1e-5)


def loss():
    problem = energy.make_problem(
        short_walk(), mpxjax.load_body("grid_h08_g07"), lean_slopes=(9, 0)
    )
    problem = copied(problem).replace()
    assert isinstance(problem, energy.Problem) and problem.frame_mask.shape == (40,)
    stacked = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), problem)
    assert jax.vmap(lambda each: each.copy_root)(stacked).shape == (2, 40, 3)
    pose = energy.pose(problem, problem.copy_rotations, problem.copy_root)
    assert isinstance(pose, energy.Pose)
    assert_allclose(energy.joint_positions(problem, pose)[:, 0], problem.copy_root, atol=1e-4)

    # Tracing shows that each can be called, and costs far less than compiling.
    names = {*energy.PAPER, *energy.REFINED}
    assert set(jax.eval_shape(energy.terms, problem, pose)) >= names
    for term in (
        *(energy.anchor, energy.balance, energy.clearance, energy.effort, energy.fidelity),
        *(energy.floor, energy.footing, energy.ground, energy.lean, energy.limits, energy.manner),
        *(energy.penetration, energy.posture, energy.resting, energy.slide, energy.smooth),
        *(energy.stability, energy.stance, energy.steadiness, energy.touch),
    ):
        assert jax.eval_shape(term, problem, pose).shape == ()

    def total(controls):
        return energy.total(problem, energy.spline_pose(problem, controls), weights={"fidelity": 2})

    zero = energy.zero_controls(problem)
    raised = energy.Controls(rotations=zero.rotations, root=zero.root + np.float32([[0, 0, 0.01]]))
    value, slope = jax.jit(jax.value_and_grad(total))(raised)
    assert_allclose([value, slope.root.sum()], [0.006, 1.2], rtol=1e-3)


def solving():
    clip, body = short_walk(), mpxjax.load_body("grid_h08_g07")
    options = {"weights": {"touch": 4}, "solver": "lbfgs", "lean_slopes": (150, 65)}
    result = pickle.loads(pickle.dumps(mpxjax.retarget(clip, body, preset="refined", **options)))
    assert isinstance(result, mpxjax.Result) and (result.status, result.fps) == ("optimised", 30)
    assert (result.clip.name, result.body.name) == (clip.name, body.name)
    assert (result.rotations.shape, result.joints.shape) == ((40, 55, 3), (40, 22, 3))
    assert_allclose(result.root, result.joints[:, 0])
    assert result.quality["pen_max"] < result.copy_quality["pen_max"]
