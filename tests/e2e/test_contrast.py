"""The contrast task: its files, the geometry that the loader works out, and whole runs."""

import json

import numpy as np
import pytest
from harness import ROOT, assert_close_curves, launch, read_metrics, set_options
from PIL import Image
from recipes import contrast as contrast_recipe
from safetensors.numpy import load_file
from twins.cloud_geometry import view_tables

POINTS = 48
DESIGN = {
    "points": {"centres": [20, 9, 5, 3], "radii": [0.3, 0.5, 0.8, 1.2], "neighbours": [7, 4, 4, 2]},
    "voxels": {"size": 0.125, "widths": [4, 4, 4], "blocks": [1, 1]},
}
LOADER = {
    "run_task": "contrast",
    "data_size": None,
    "data_points": POINTS,
    "data_batch": 3,
    "data_val": "train",
}
LOADER |= {f"{section}_{key}": value for section, keys in DESIGN.items() for key, value in keys.items()}
PLAIN = LOADER | {"augment_enabled": False}


def new_cloud(seed=0, count=POINTS):
    """Centred, and in numbers that every format and float type holds exactly."""
    random = np.random.default_rng(seed)
    half = random.integers(-30, 31, (count // 2, 3)) / 64
    return np.column_stack([np.concatenate([half, -half]), random.integers(0, 2, (count, 3))])


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)


def assert_views(batch, clouds):
    """Without augmentation, each of a row's three views is its cloud."""
    for name, wanted in view_tables([cloud for cloud in clouds for _ in range(3)], DESIGN).items():
        if not name.startswith("cells"):
            ours = batch[f"views.{name}"].ravel()[: wanted.size].reshape(wanted.shape)
            np.testing.assert_allclose(ours, wanted, atol=1e-5, err_msg=name)


# ---- Geometry ----


def test_sampling_balls_neighbours_and_voxels_match_brute_force(data):
    clouds = [new_cloud(0), new_cloud(1) / [4, 4, 4, 1, 1, 1], new_cloud(2, count=6)]
    for number, cloud in enumerate(clouds):
        save(data.root / f"train/{number}.npy", cloud * [8, 8, 8, 1, 1, 1] + [5e5, 4e6, 0, 0, 0, 0])
    batch = data.batches("val", 1, **PLAIN, data_unit=8)[0]
    assert_views(batch, [cloud[np.arange(POINTS) % len(cloud)] for cloud in clouds])


def test_limits_bound_the_voxels_and_keep_the_tables_whole(data):
    save(data.root / "train/a.npy", new_cloud())
    batch = data.batches("val", 1, **PLAIN, voxels_limits=[30, 9, 9])[0]
    sites = [batch[f"views.ends.{level}"].ravel() for level in range(2)]
    assert list(sites[1]) == [9, 18, 27] and 9 <= sites[0][0] <= 30
    children = batch["views.children.1"].ravel()
    assert sorted(children[children >= 0]) == list(range(sites[0][-1]))


def first_ball(data, **settings):
    """The points of a training view, from its first point: a ball that holds them all."""
    off = {"augment_cuboid": 1, "augment_hole": 0, "augment_thinning": [], "augment_flip": 0}
    off |= {"augment_rotation_axes": [0, 0, 0], "augment_scale": 1}
    whole = {"points_radii": [8, 1, 1, 1], "points_neighbours": [POINTS, 1, 1, 1], "data_batch": 24}
    batch = data.batches("train", 1, **LOADER | off | whole | settings)[0]
    return 8 * batch["query.offsets.0"][:, 0, :POINTS]


def test_each_augmentation_does_what_it_says(data):
    cloud = new_cloud()[:, :3] + [0, 0, 1]
    save(data.root / "train/a.npy", cloud)
    sides = np.ptp(cloud, axis=0)

    def distinct(views):
        return {len(np.unique(view, axis=0)) for view in views}

    def lean(views):
        return np.array([np.cov(view.T)[2, :2] for view in views])

    assert distinct(first_ball(data)) == {POINTS}
    assert distinct(first_ball(data, augment_thinning=[0.25, 0.5])) == {12, 24}
    assert max(distinct(first_ball(data, augment_hole=0.5))) < POINTS
    cropped = distinct(first_ball(data, augment_cuboid=0.5, augment_cuboid_points=8))
    assert min(cropped) > 8 and max(cropped) < POINTS
    zooms = np.ptp(first_ball(data, augment_scale=[0.5, 2]), axis=1) / sides
    assert np.ptp(zooms, axis=1).max() < 1e-4 and 0.5 <= zooms.min() < 1 < zooms.max() <= 2
    assert len(np.unique(np.sign(lean(first_ball(data, augment_flip=0.5))), axis=0)) == 4
    for axis in range(3):
        turned = first_ball(data, augment_rotation_axes=np.eye(3)[axis].tolist())
        kept = [i for i in range(3) if np.allclose(np.ptp(turned, axis=1)[:, i], sides[i])]
        assert kept == [axis]
        np.testing.assert_allclose(turned.var(1).sum(1), cloud.var(0).sum(), rtol=1e-4)


# ---- Files ----


def ply(cloud, kind, newline="\n"):
    """With an element before the vertices, a property among them and faces after, as meshes have."""
    header = f"""ply\nformat {kind} 1.0\ncomment end_header is below
element camera 1\nproperty list uchar short k
element vertex {len(cloud)}\nproperty double x\nproperty float nx\nproperty float y\nproperty float z
property uchar red\nproperty uchar green\nproperty uchar blue
element face 1\nproperty list uchar int vertex_indices\nend_header\n"""
    rows = [(x, -1, y, z, *(255 * np.array(colour, int))) for x, y, z, *colour in cloud]
    if kind == "ascii":
        lines = ["2 7 7", *(" ".join(map(str, row)) for row in rows), "3 0 1 2"]
        return (header + "\n".join(lines)).replace("\n", newline).encode()
    order = "<" if "little" in kind else ">"
    types = ",".join(order + name for name in ["f8", "f4", "f4", "f4", "u1", "u1", "u1"])
    return header.replace("\n", newline).encode() + b"\2\7\7\7\7" + np.array(rows, types).tobytes() + b"\0"


def test_every_format_gives_the_same_cloud(data):
    cloud = new_cloud()
    spoiled = np.insert(cloud, [0, 9], [[np.nan] * 6, [1, np.inf, 0, 0, 0, 0]], 0)
    coloured = [cloud.astype(kind) for kind in ("<f2", "<f4", ">f4", ">f8", np.longdouble)]
    coloured += [np.asfortranarray(cloud), cloud.T.copy(), cloud.T, cloud * [1, 1, 1, 255, 255, 255], spoiled]
    for number, array in enumerate(coloured):
        save(data.root / f"train/{number}.npy", array)
    for number, kind in enumerate(["ascii", "binary_little_endian", "binary_big_endian"]):
        data.write(f"train/{number}.PLY", ply(cloud, kind))
        data.write(f"train/{number}-windows.ply", ply(cloud, kind, "\r\n"))
    assert_views(data.batches("val", 1, **PLAIN | {"data_batch": 16})[0], [cloud] * 16)

    save(data.root / "plain/a.npy", cloud[:, :3])
    save(data.root / "plain/normals.npy", cloud - [0, 0, 0, 1, 1, 1])
    data.write("plain/kitti.bin", cloud[:, :4].astype("<f4").tobytes())
    data.write("plain/nuscenes.pcd.bin", cloud[:, :5].astype("<f4").tobytes())
    batch = data.batches("val", 1, **PLAIN | {"data_batch": 4, "data_val": "plain"})[0]
    assert_views(batch, [cloud[:, :3]] * 4)


def test_a_depth_image_goes_through_its_camera(data):
    depth = np.random.default_rng(0).integers(300, 900, (7, 8)).astype(np.uint16)
    depth[3] = 0
    (data.root / "train").mkdir()
    Image.fromarray(depth).save(data.root / "train/frame.png")
    assert "data.intrinsics" in data.refusal(**PLAIN)
    row, column = np.nonzero(depth)
    ahead = depth[row, column] / 500
    cloud = np.column_stack([(column - 3.5) / 11 * ahead, ahead, (2.25 - row) / 7 * ahead])
    batch = data.batches("val", 1, **PLAIN, data_intrinsics=[11, 7, 3.5, 2.25], data_depth_scale=500)[0]
    assert_views(batch, [cloud - cloud.mean(0)])


def test_lists_name_clouds(data):
    names = ["a/ü 1.npy", "b.npy"]
    for name in names:
        save(data.root / name, new_cloud())
    data.write("list.txt", '# scans\r\n"D:\\old\\a\\ü 1.npy"\r\n\r\n/elsewhere/b.npy  \r\n'.encode("utf-16"))
    np.save(data.root / "unicode.npy", np.array(names))
    np.save(data.root / "bytes.npy", np.array([name.encode() for name in names]))
    np.save(data.root / "pickled.npy", np.array(names, object))
    for listing in ("list.txt", "unicode.npy", "bytes.npy"):
        index = data.index(**LOADER | {"data_train": listing, "data_val": "b.npy"})
        assert [name for name, _ in index["train"]] == names and len(index["val"]) == 1
    assert "pickled objects" in data.refusal(**LOADER | {"data_train": "pickled.npy"})


# ---- Runs ----


@pytest.fixture
def tiny(tmp_path):
    return contrast_recipe(tmp_path) | {"run.steps": 3}


def test_check_names_what_is_wrong(new_run, tiny, tmp_path):
    folder = tiny["data.train"]
    whole = ply(new_cloud(), "binary_little_endian")
    (folder / "cut.ply").write_bytes(whole[:-40])
    (folder / "boast.ply").write_bytes(whole.replace(b"vertex 48", b"vertex 40000000000"))
    (folder / "odd.bin").write_bytes(bytes(17))
    np.save(folder / "flat.npy", np.zeros((5, 2)))
    np.save(folder / "void.npy", np.full((5, 3), np.nan))
    run = new_run(settings=tiny | {"data.max_bad_fraction": 0.5})
    done = run.command("check")
    for reason in (
        "cut.ply: the file is cut short",
        "boast.ply: the file is cut short",
        "4 floats a point",
        "flat.npy: the array is not a cloud",
        "void.npy: it has no finite points",
        "holes.npy is used without its points that are not finite (2)",
    ):
        assert reason in done.stdout + done.stderr
    assert len(np.unique(Image.open(tmp_path / "run-samples.png"))) > 50


def test_clouds_of_a_few_points_train(new_run, tiny):
    for count in (1, 2, 3):
        np.save(tiny["data.train"] / f"{count}.npy", np.eye(3)[:count])
    run = new_run(settings=tiny | {"run.steps": 12, "data.accumulate": 1})
    run.train()
    assert max(norm for _, norm in run.series("train/grad_norm")) < 1000


@pytest.mark.parametrize(("arch", "terms"), [("pointnet2", {"npid1"}), ("sparse_unet", {"npid2"})])
def test_one_encoder_alone(new_run, tiny, arch, terms):
    run = new_run(settings=tiny | {"model.arch": arch})
    run.train()
    last = run.metrics()[-1]
    assert {term for term in ("npid1", "npid2", "cmc1", "cmc2") if f"train/{term}" in last} == terms
    assert last["train/loss"] == pytest.approx(last[f"train/{min(terms)}"])


@pytest.mark.heavy
def test_generated_data_is_learned_and_every_command_works(tmp_path):
    launch("init", "contrast", tmp_path)
    file = tmp_path / "run.toml"
    quick = {
        "run.threads": 1,
        "run.device": "cpu",
        "run.epochs": 120,  # Enough to pass with room to spare, since each kind of CPU rounds its own way.
        "validate.every_epochs": 0,
        "data.points": 64,
        "points.width": 0.125,
        "points.centres": "8,4,4,2",
        "points.neighbours": 4,
        "points.radii": "0.4,0.6,0.8,1.2",
        "voxels.size": 0.15,
        "voxels.widths": "8,16",
        "voxels.blocks": 1,
        "voxels.up_width": 16,
        "model.key_momentum": 0.97,
    }
    launch(file, *set_options(quick))
    scores = json.loads(launch("eval", file, "--json").stdout)
    assert scores["val/retrieval_top5"] > 2 * scores["trivial"]["val/retrieval_top5"]
    assert scores["val/knn_top1"] > 0.5 and scores["trivial"]["val/knn_top1"] == 0.25
    assert len(scores["by_class"]["knn_top1"]) == 4

    (tmp_path / "data/val/ball/000.npy").write_bytes(b"")
    latin = tmp_path / "caf\udce9.npy"
    latin.write_bytes((tmp_path / "data/val/ring/015.npy").read_bytes())
    launch("predict", file, tmp_path / "data/val", latin, "--out", tmp_path / "out")
    embeddings = np.load(tmp_path / "out/embeddings.npy")
    names = (tmp_path / "out/files.txt").read_text().splitlines()
    assert embeddings.shape == (64, 80) and len(names) == 64 and names[0].endswith("ball/001.npy")
    assert names[-1].endswith("caf\\xe9.npy")
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), 1, rtol=1e-4)
    np.testing.assert_allclose(embeddings[-1], embeddings[-2], atol=1e-2)

    launch("export", file, tmp_path / "weights.safetensors")
    encoders = {name.split(".")[0] for name in load_file(tmp_path / "weights.safetensors")}
    assert encoders == {"points", "voxels"}


@pytest.mark.parametrize("ranks", [1, 2])
def test_kills_change_nothing(new_subject, tmp_path, ranks):
    subject = new_subject(settings=contrast_recipe(tmp_path) | {"run.ranks": ranks})
    subject.start()
    for stage in ("trainer.0", "loader"):
        subject.kill(stage)
        subject.advance(3)
    subject.assert_unharmed()


def test_shuffled_keys_return_to_their_queries(new_run, tiny):
    """With stored statistics no sample depends on another, so it cannot matter which rank makes its keys."""
    settings = tiny | {"model.frozen_bn": True, "run.steps": 6, "optimizer.lr": 0.001}
    runs = [new_run(f"on-{ranks}", settings | {"run.ranks": ranks}) for ranks in (1, 3)]
    for run in runs:
        run.train()
    assert_close_curves(*runs, "train/npid1", "train/cmc1", "train/dropped_points", "val/loss")
    np.testing.assert_allclose(*(run.tensors()["queue.voxels"] for run in runs), atol=1e-3)
    assert any(count > 0 for _, count in runs[0].series("train/dropped_points"))
    assert runs[0].series("data/bad_samples")[-1][1] > 0


def test_the_cuda_emulation_trains_alike(new_run, tiny, emulation):
    settings = tiny | {"run.steps": 2, "run.ranks": 1, "data.accumulate": 1, "data.batch": 4}
    runs = [new_run(device, settings | {"run.device": device}) for device in ("cpu", "cuda")]
    for run in runs:
        run.train(env=emulation)
    assert_close_curves(*runs, "train/loss", "train/grad_norm", "val/loss")


@pytest.mark.long
def test_the_published_recipe_takes_steps(tmp_path):
    random = np.random.default_rng(0)
    for number in range(2):
        floor = random.uniform(0, 2, (50000, 2))
        save(
            tmp_path / f"{number}.npy",
            np.column_stack([floor, np.sin(floor[:, 0]), random.random((50000, 3))]),
        )
    np.save(tmp_path / "list.npy", np.array(["0.npy", "1.npy"]))
    file = ROOT / "examples/full/contrast.toml"
    settings = {"data.train": tmp_path / "list.npy", "run.dir": tmp_path / "run"}
    launch(file, *set_options(settings | {"data.batch": 2, "run.steps": 2}))
    last = read_metrics(tmp_path / "run")[-1]
    assert last["step"] == 2 and 0 < last["train/loss"] < 40
