"""contrast against its twin, whose sparse convolutions are here dense ones masked to the occupied sites."""

import tomllib

import numpy as np
import pytest
import torch
from harness import launch, write_settings
from oracle import Case, recipe_of
from safetensors.torch import load_file
from torch.nn import functional
from twins.contrast import ConvNorm, Twin, embed, views_of

POINTS, STEPS, RATE = 40, 3, 0.01
SKETCH = (96, 96, 3)
SETTINGS = {
    "run.task": "contrast",
    "data.points": POINTS,
    "data.batch": 6,
    "points.centres": [12, 8, 5, 3],
    "points.radii": [0.3, 0.5, 0.8, 1.2],
    "points.neighbours": [6, 4, 4, 3],
    "points.width": 0.0625,
    "voxels.size": 0.125,
    "voxels.widths": [4, 4, 8],
    "voxels.blocks": [1, 2],
    "voxels.up_width": 6,
    "voxels.up_blocks": 1,
    "model.arch": "pointnet2_unet",
    "model.embedding": 8,
    "model.key_momentum": 0.75,
    "loss.queue": 14,  # so that the third step goes round its end
    "loss.temperature": 0.2,
    "optimizer.kind": "sgd",
    "optimizer.lr": RATE,
    "optimizer.momentum": 0.9,
    "optimizer.weight_decay": 0,
}
GRID, MARGIN = 16, 8  # in the finest voxels: the clouds lie within the margin of the origin


def masked_convolution(self, x, views):
    def sites(level):
        view, *place = views[f"cells.{level}"].T
        return view, slice(None), *(axis + (MARGIN >> level) for axis in place)

    source = self.level + (1 if self.up else -1 if self.side == 2 else 0)
    grid = x.new_zeros(len(views["ends.0"]), x.shape[1], *[GRID >> source] * 3)
    grid[sites(source)] = x
    return self.conv(grid)[sites(self.level)]


@pytest.fixture
def dense(monkeypatch):
    monkeypatch.setattr(ConvNorm, "convolve", masked_convolution)


def new_clouds(count, seed):
    random = np.random.default_rng(seed)
    places = random.uniform(-1, 1, (count, POINTS, 3)) * random.uniform(0.2, 0.6, (count, 1, 3))
    return list(np.concatenate([places, random.random(places.shape)], 2))


def as_batch(name, clouds, recipe, rows):
    """The tensors of a set of views, in rows as tasks/contrast/batch.h has them."""
    tensors = {}
    for part, filled in views_of(clouds, recipe).items():
        table = filled if filled.is_floating_point() else filled.int()
        if part.split(".")[0] in ("colours", "neighbours", "children", "parents"):
            junk = float("nan") if table.is_floating_point() else 1 << 30
            table = functional.pad(table, (0, 0, 0, len(clouds) * POINTS - len(table)), value=junk)
        if part.split(".")[0] not in ("cells", "mirrored", "rows"):
            tensors[f"{name}.{part}"] = table.reshape(rows, -1)
    return tensors


def new_case(settings):
    """Steps of (places, the places that their keys are of, queries, keys) for each pass of each rank."""
    recipe = recipe_of(settings)
    batch = settings["data.batch"]
    random = np.random.default_rng(0)
    steps, pieces = [], []
    for step in range(STEPS):
        queries, keys = new_clouds(batch, 2 * step), new_clouds(batch, 2 * step + 1)
        steps.append([])
        for places in np.array_split(np.arange(batch), settings.get("data.accumulate", 1)):
            pairs = np.stack([places, random.permutation(places)])
            for own, other in np.array_split(pairs, settings.get("run.ranks", 1), 1):
                views = [queries[i] for i in own], [keys[i] for i in other]
                steps[-1].append((own, other, *views))
                pieces.append(
                    as_batch("query", views[0], recipe, len(own))
                    | as_batch("key", views[1], recipe, len(own))
                    | {"place": torch.tensor(own).int(), "key_place": torch.tensor(other).int()}
                )
    samples = {name: torch.cat([piece[name] for piece in pieces]) for name in pieces[0]}
    samples["image"] = torch.zeros(STEPS * batch, *SKETCH, dtype=torch.uint8)
    held_out = new_clouds(3 * batch, 99)
    samples |= as_batch("views", held_out, recipe, batch)
    samples["label"] = torch.arange(batch).int() % 2

    twin = Twin(recipe)
    for name, parameter in twin.model.named_parameters():
        if ".bn." in name:
            parameter.data += torch.rand_like(parameter) * 0.4 - 0.2
    twin.momentum.load_state_dict(twin.model.state_dict())
    case = Case(twin.model, settings, samples, classes=2)
    return case, twin, steps, held_out


def twin_step(twin, shares):
    """Leaves the gradients; returns the terms and the keys. Each share is normalised on its own."""
    batch, dtype = twin.recipe["data"]["batch"], torch.float64
    keys = {name: torch.zeros(batch, twin.recipe["model"]["embedding"], dtype=dtype) for name in twin.model}
    with torch.no_grad():
        for _, other, _, clouds in shares:
            for name, rows in embed(twin.momentum, views_of(clouds, twin.recipe, dtype)).items():
                keys[name][other] = rows
    means = {}
    for own, _, clouds, _ in shares:
        terms = twin.terms(views_of(clouds, twin.recipe, dtype), {name: keys[name][own] for name in keys})
        terms["loss"] = sum(terms.values()) / len(keys)
        (terms["loss"] * len(own) / batch).backward()
        means = {name: means.get(name, 0) + term.item() * len(own) / batch for name, term in terms.items()}
    return means, keys


def assert_close(ours, theirs, tolerance=1e-3):
    """The floor is for gradients that are zero but for rounding."""
    errors = {
        name: float((ours[name] - value).norm() / (value.norm() + 1e-3))
        for name, value in theirs.items()
        if value.is_floating_point()
    }
    assert errors and {name: error for name, error in errors.items() if not error < tolerance} == {}


def start(millrace, settings):
    case, twin, steps, held_out = new_case(SETTINGS | settings)
    results = millrace(case)
    twin.queue.load_state_dict(results(0).under("queue."))
    return results, twin.double(), steps, held_out


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model.arch": "pointnet2"},
        {"model.arch": "sparse_unet"},
        {"run.ranks": 2, "data.accumulate": 2, "data.batch": 10},
    ],
    ids=["both", "points", "voxels", "uneven_shards"],
)
def test_three_steps(millrace, dense, settings):
    results, twin, steps, _ = start(millrace, settings)
    for rows in twin.queue.buffers():
        assert torch.allclose(rows.norm(dim=1), torch.ones(len(rows)).double(), atol=1e-5)
    optimizer = torch.optim.SGD(twin.model.parameters(), RATE, momentum=0.9)
    for step, shares in enumerate(steps, 1):
        optimizer.zero_grad()
        terms, keys = twin_step(twin, shares)
        optimizer.step()
        twin.follow(keys)
        for rank in range(settings.get("run.ranks", 1)):
            ours = results(step, rank)
            assert {name: ours[f"train/{name}"].item() for name in terms} == pytest.approx(terms, rel=1e-4)
            assert_close(ours.gradients, {name: value.grad for name, value in twin.model.named_parameters()})
            # With several ranks, each has running statistics of its own.
            state = dict(twin.named_parameters()) if "run.ranks" in settings else twin.state_dict()
            state |= dict(twin.queue.named_buffers("queue"))
            assert_close(ours, {name: value.detach() for name, value in state.items()}, 1e-4)
        # Batches this small magnify a difference tenfold with each step, so each starts from equal weights.
        twin.model.load_state_dict(results(step).under("model."))


def test_the_timed_twin_is_the_same_network(monkeypatch):
    _, twin, steps, _ = new_case(SETTINGS)
    gradients = []
    for convolve in (ConvNorm.convolve, masked_convolution):
        monkeypatch.setattr(ConvNorm, "convolve", convolve)
        twin.double().zero_grad()
        twin_step(twin, steps[0])
        gradients.append({name: value.grad for name, value in twin.model.named_parameters()})
    assert_close(*gradients, 1e-9)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_sixteen_bits(millrace, device, precision):
    if precision == "fp16" and device == "cpu":
        pytest.skip("fp16 needs the CUDA backend")
    results, twin, steps, _ = start(millrace, {"run.precision": precision})
    terms, _ = twin_step(twin, steps[0])
    assert results(1)["train/loss"].item() == pytest.approx(terms["loss"], rel=0.05)
    # The first loss scale overflows in fp16, and a skipped step must move neither averages nor queues.
    moved = [f"queue.{name}" for name in twin.model]
    moved += [f"momentum.{name}" for name, _ in twin.momentum.named_parameters()]
    changed = [name for name in moved if not torch.equal(results(0)[name], results(1)[name])]
    assert len(changed) == (0 if results(1)["train/skipped"] else len(moved))


def features_of(model, views):
    features = [functional.normalize(net(views)) for net in model.eval().values()]
    return torch.cat(features, 1) / len(features) ** 0.5


@torch.no_grad()
def test_scores(millrace, dense):
    results, twin, _, held_out = start(millrace, {"data.batch": 14})
    ours = results(STEPS)
    twin.model.load_state_dict(ours.under("model."))
    views = views_of(held_out, twin.recipe, torch.float64)
    features = features_of(twin.model, views)
    assert_close(ours, {"inferred": features})

    projections = embed(twin.model, views)
    logits = projections["points"][1::3] @ projections["voxels"][2::3].T / SETTINGS["loss.temperature"]
    places = (logits > logits.diag()[:, None]).sum(1)
    labels = torch.arange(14) % 2
    votes = labels[(features[::3] @ features[::3].T).fill_diagonal_(-2).topk(5).indices].sum(1) > 2
    wanted = {
        "retrieval_top1": (places == 0).double().mean(),
        "retrieval_top5": (places < 5).double().mean(),
        "knn_top1": (votes == labels).double().mean(),
        "loss": functional.cross_entropy(logits, torch.arange(14)),
    }
    assert {name: ours[f"val/{name}"].item() for name in wanted} == pytest.approx(
        {name: value.item() for name, value in wanted.items()}, rel=1e-4
    )
    assert ours["trivial/val/retrieval_top1"] == 1 / 14 and ours["trivial/val/knn_top1"] == 0.5


@torch.no_grad()
def test_an_export_gives_pytorch_the_predicted_embeddings(dense, tmp_path):
    """From files through the loader's own geometry."""
    (tmp_path / "clouds").mkdir()
    clouds = new_clouds(7, 0)
    for number, cloud in enumerate(clouds):
        cloud[:, :3] -= cloud[:, :3].mean(0)
        np.save(tmp_path / "clouds" / f"{number}.npy", cloud)
    settings = SETTINGS | {"data.train": "clouds", "run.steps": 3, "run.threads": 1, "run.precision": "fp32"}
    write_settings(tmp_path / "run.toml", settings)
    for words in ("run.toml", "export run.toml weights.safetensors", "predict run.toml clouds --out out"):
        launch(*words.split(), cwd=tmp_path)

    recipe = tomllib.loads((tmp_path / "runs/run/run.toml").read_text())
    model = Twin(recipe).model
    model.load_state_dict(load_file(tmp_path / "weights.safetensors"))
    ours = {"features": torch.from_numpy(np.load(tmp_path / "out/embeddings.npy"))}
    assert_close(ours, {"features": features_of(model, views_of(clouds, recipe))})
