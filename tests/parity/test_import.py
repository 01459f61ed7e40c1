"""What the converter takes and refuses, on small modules, and what holds for an imported network."""

import copy

import pytest
import torch
import torchvision
from imports import assert_alike, assert_trains_alike, imported
from oracle import gradient_error
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional
from twins.families import CLASSES

import millrace as converter

SIZE = (12, 18)
WIDTH = 8


class Around(nn.Module):
    """A classifier with `middle` between a convolution and its head: a module, or a function of the maps."""

    def __init__(self, middle, **parts):
        super().__init__()
        self.stem = nn.Conv2d(3, WIDTH, 3, padding=1)
        self.middle = middle
        self.parts = nn.ModuleDict(parts)
        with torch.no_grad():
            self.head = nn.Linear(self.features(torch.randn(2, 3, *SIZE)).shape[1], CLASSES)

    def features(self, x):
        results = self.middle(self.stem(x), **self.parts)
        return torch.cat([y.flatten(1) for y in (results if isinstance(results, list) else [results])], 1)

    def forward(self, x):
        return self.head(self.features(x))


def activations(x, slope):
    names = (
        "relu relu6 gelu silu mish selu elu celu softplus softsign hardswish hardsigmoid hardtanh leaky_relu"
    )
    ys = [getattr(functional, name)(3 * x) for name in [*names.split(), "logsigmoid", "tanhshrink"]]
    ys += [
        functional.gelu(x, approximate="tanh"),
        functional.elu(x, 0.5),
        functional.softplus(x, 2),
        slope(x),
    ]
    return [*ys, functional.glu(x, 1), functional.threshold(x, 0.1, -1), x.sigmoid(), x.tanh(), x.erf()]


def arithmetic(x):
    size = x.abs() + 0.5
    ys = [
        x**2,
        x**3,
        size**1.7,
        size**-0.5,
        size ** x.tanh(),
        2**x,
        size.sqrt(),
        size.log(),
        size.log2(),
        size.log1p(),
    ]
    ys += [
        1 / size,
        1 - x,
        -x,
        x.exp(),
        x.expm1(),
        x.sin(),
        x.cos(),
        x.sign() * x,
        x.floor() + x,
        x.round() * x,
    ]
    return [*ys, torch.addcmul(x, x, size, value=2), torch.lerp(x, size, 0.3), torch.sub(x, size, alpha=2)]


def comparisons(x):
    y = x.roll(1, 1)
    ys = [
        torch.maximum(x, y),
        torch.minimum(x, y),
        x.clamp(-0.2, 0.3),
        x.clamp(min=0.1),
        torch.where(x > y, x, 2 * y),
    ]
    ys += [
        x * (x >= 0.1),
        x * ((x < 0.5) & (y <= 0)),
        x * ((x > 0.5) | ~(y != 0)).float(),
        x.masked_fill(y > 0, 3),
    ]
    return [*ys, x * (x == x.amax(1, keepdim=True))]


def reductions(x):
    ys = [
        x.sum(1),
        x.mean((2, 3)),
        x.amax((2, 3)),
        x.amin(1),
        x.max(2).values,
        x.min(3)[0],
        x.var(1),
        x.std((2, 3)),
    ]
    ys += [*torch.var_mean(x, 1, correction=0), x.norm(dim=1), x.norm(1, 2), x.logsumexp(1), x.softmax(1)]
    return [
        *ys,
        x.log_softmax(2),
        functional.normalize(x * (x[:, :1] > 0)),
        functional.cosine_similarity(x, x.flip(1)),
    ]


def paddings(x):
    ys = [functional.pad(x, (1, 2, 2, 0), mode) for mode in ("reflect", "replicate", "circular")]
    return [*ys, functional.pad(x, (2, -1, -3, 1, 0, 1), value=0.5)]


def pools(x):
    ys = [functional.max_pool2d(x, 3, 2, padding, ceil_mode=up) for padding in (0, 1) for up in (False, True)]
    ys += [functional.avg_pool2d(x, 3, 2, 1, up, counts) for up in (False, True) for counts in (False, True)]
    ys += [functional.avg_pool2d(x, 2), functional.avg_pool2d(x, x.shape[2:]), functional.lp_pool2d(x, 2, 2)]
    ys += [functional.adaptive_avg_pool2d(x, size) for size in (1, (5, 7), (None, 1))]
    ys += [functional.adaptive_max_pool2d(x, size) for size in (1, (3, 6))]
    rows = x.flatten(2)
    return [
        *ys,
        functional.max_pool1d(rows, 4),
        functional.avg_pool1d(rows, 3, 2),
        functional.adaptive_avg_pool1d(rows, 5),
    ]


def resizes(x):
    modes = ("nearest", "nearest-exact", "bilinear", "bicubic", "area")
    ys = [
        functional.interpolate(x, size, mode=mode)
        for mode in modes
        for size in ((7, 25), (24, 36), (13, 150))
    ]
    for mode in "bilinear", "bicubic":
        ys += [
            functional.interpolate(x, (17, 9), mode=mode, **{key: True})
            for key in ("align_corners", "antialias")
        ]
        ys.append(functional.interpolate(x, scale_factor=1.3, mode=mode))
    return [*ys, functional.interpolate(x.flatten(2), 50, mode="linear"), functional.pixel_shuffle(x, 2)]


def convolutions(x, line, volume, **planes):
    return [*(part(x) for part in planes.values()), line(x.flatten(2)), volume(x.unflatten(1, (2, 4)))]


def patches(x):
    columns = functional.unfold(x, 3, padding=1, stride=2)
    folded = functional.fold(columns * columns, x.shape[2:], 3, padding=1, stride=2)
    return [columns, folded, functional.unfold(x, 2, dilation=2), x.unfold(2, 4, 3).unfold(3, 2, 2)]


def picks(x):
    rows, columns = torch.tensor([[3, 0], [-1, 3]]), torch.tensor([5, 1])
    ys = [
        x[:, :, rows],
        x[:, :, rows, columns],
        x[:, columns, :, columns].transpose(0, 1),
        x[:, torch.arange(8) % 3 == 0],
    ]
    ys += [
        x.index_select(3, columns),
        x.gather(1, columns.view(1, 2, 1, 1).expand_as(x[:, :2])),
        x.flip(2, 3),
    ]
    ys += [x[..., 1::3], x[:, -2], *x.chunk(3, 1), torch.stack(x.unbind(1)[:3], 2), x.roll((2, -3), (2, 3))]
    return [*ys, x.repeat(1, 2, 1, 3), x.repeat_interleave(2, 1), functional.channel_shuffle(x, 2)]


def writes(x):
    y = x.clone()
    earlier_view = y[:, 1:4]
    y[:, 2] = 0
    y.transpose(2, 3)[..., :5].mul_(x[:, :1, :5].transpose(2, 3))
    y += 1
    canvas = x.new_zeros(len(x), 3, 20, 20)
    canvas[:, :, 2:14, 1:19] = earlier_view
    canvas[:, 0].relu_()
    with torch.no_grad():
        unseen = x.square()
    return [y, earlier_view, canvas, x * unseen, x * x.detach()]


def norms(x, **parts):
    return [*(part(x) for part in parts.values()), functional.local_response_norm(x, 3)]


def products(x, mix):
    rows = x.flatten(2)
    ys = [rows @ rows.mT, torch.einsum("nchw,dc->ndhw", x, mix.weight), mix.weight @ rows, rows.mT @ mix.bias]
    return [y / 10 for y in (*ys, torch.baddbmm(rows[..., :8], rows, rows.mT, alpha=0.5), x[:, :1] @ x.mT)]


def attention(x, bias, layer):
    heads = x.transpose(1, 2)  # 12 heads of 8 tokens
    attend = functional.scaled_dot_product_attention
    ys = [
        attend(heads, heads, heads, is_causal=True),
        attend(heads, heads[:, :1, :5], heads[:, :1, 3:], scale=0.1),
    ]
    ys += [attend(heads, heads, heads, mask) for mask in (bias.weight, torch.arange(64).view(8, 8) % 3 > 0)]
    ys += [
        attend(*[heads[:, 0]] * 3),
        attend(*[heads.unflatten(1, (3, 4))] * 3),
        attend(*[heads] * 3, dropout_p=0.2 * bias.training),
    ]
    return [*ys, layer(x[:, :, 0].permute(2, 0, 1)).transpose(0, 1)]


def chances(x, **parts):
    noise = (
        torch.rand_like(x) * torch.empty(len(x), 1, 1, 1).uniform_(0.5, 2) if parts["plain"].training else 1
    )
    shared_mask = parts["plain"](torch.ones(SIZE))
    return [
        *(part(x) for part in parts.values()),
        x * noise,
        x * shared_mask,
        parts["plain"](x.flatten(0, 1)).view_as(x),
    ]


def shared(x, first, again, unused):
    return again(first(x))


def tied():
    layer = nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 1), nn.BatchNorm2d(WIDTH), nn.Tanh())
    layer[0].bias.requires_grad = False
    return Around(shared, first=layer, again=layer, unused=nn.Linear(2, 2))


KINDS = {
    "activations": lambda: Around(activations, slope=nn.PReLU(WIDTH)),
    **{
        kind.__name__: lambda kind=kind: Around(kind)
        for kind in (arithmetic, comparisons, reductions, paddings)
    },
    **{kind.__name__: lambda kind=kind: Around(kind) for kind in (pools, resizes, patches, picks, writes)},
    "convolutions": lambda: Around(
        convolutions,
        line=nn.Conv1d(WIDTH, 3, 5, 2, 1),
        volume=nn.Conv3d(2, 3, (2, 3, 3), padding=(0, 1, 1)),
        dilated=nn.Conv2d(WIDTH, 4, 3, (1, 2), (2, 1), (2, 3)),
        wide=nn.Conv2d(WIDTH, WIDTH, 3, padding=14, dilation=14, groups=WIDTH),
        same=nn.Conv2d(WIDTH, 4, 4, padding="same", groups=2),
        overpadded=nn.Conv2d(WIDTH, 2, 1, padding=2),
        transposed=nn.ConvTranspose2d(WIDTH, 4, 3, 2, 1, 1, groups=2),
        normed=nn.utils.parametrizations.weight_norm(nn.Conv2d(WIDTH, 3, 3)),
    ),
    "norms": lambda: Around(
        norms,
        group=nn.GroupNorm(2, WIDTH),
        instance=nn.InstanceNorm2d(WIDTH, affine=True),
        layer=nn.LayerNorm(SIZE),
        rms=nn.RMSNorm(SIZE[1]),
        bare=nn.BatchNorm2d(WIDTH, affine=False, momentum=0.3),
        frozen=torchvision.ops.FrozenBatchNorm2d(WIDTH),
        rows=nn.Sequential(nn.Flatten(2), nn.BatchNorm1d(WIDTH)),
    ),
    "products": lambda: Around(products, mix=nn.Linear(WIDTH, WIDTH)),
    "attention": lambda: Around(
        attention, bias=nn.Linear(8, 8, bias=False), layer=nn.TransformerEncoderLayer(WIDTH, 2, 16)
    ),
    "chances": lambda: Around(
        chances,
        plain=nn.Dropout(0.3),
        planes=nn.Dropout2d(0.5),
        alpha=nn.AlphaDropout(0.2),
        rows=torchvision.ops.StochasticDepth(0.5, "row"),
    ),
    "tied": tied,
}


@pytest.mark.parametrize("kind", KINDS)
def test_operations(millrace, tmp_path, kind):
    assert_alike(millrace, imported(KINDS[kind](), SIZE, tmp_path), SIZE, batch=5)


# ---- Sizes, classes and features ----


def hybrid(classes=CLASSES):
    """Batch norm, attention over any number of places, dropout and drop-path."""

    class Mixer(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.TransformerEncoderLayer(16, 2, 24, 0.1, "gelu", batch_first=True)
            self.drop = torchvision.ops.StochasticDepth(0.3, "row")

        def forward(self, x):
            return x + self.drop(self.layer(x.flatten(2).mT).mT.reshape(x.shape))

    stem = [
        nn.Conv2d(3, 8, 3, 2, 1),
        nn.BatchNorm2d(8),
        nn.SiLU(),
        nn.Conv2d(8, 16, 3, 2),
        nn.BatchNorm2d(16),
    ]
    return nn.Sequential(*stem, Mixer(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, classes))


def test_a_free_size_serves_for_another(millrace, tmp_path):
    network = imported(hybrid(), (64, 64), tmp_path)
    assert network.description["sizes"] == {"step": 1, "least": 32}
    assert_alike(millrace, network, (37, 90))


def test_padding_that_follows_the_size_allows_whole_strides_only(millrace, tmp_path, capfd):
    same = pytest.importorskip("timm.layers").Conv2dSame
    layers = [
        same(3, 4, 3, 2),
        same(4, 4, 3, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4, CLASSES),
    ]
    network = imported(nn.Sequential(*layers), (66, 66), tmp_path)
    assert_alike(millrace, network, (34, 98))
    with pytest.raises(Exception, match="exit status 2"):
        millrace(network.case((65, 66), 2))
    assert (
        "in steps of 16; choose such a size, or run `launch import` again with --size 65x66"
        in capfd.readouterr().err
    )


def test_the_head_is_fitted_to_the_classes_and_the_rest_is_kept(millrace, tmp_path):
    network = imported(hybrid(classes=3), (32, 32), tmp_path)
    start = millrace(network.case((32, 32), 2))(0).under("model.")
    assert start.pop("8.weight").std() > 0.1
    assert start.pop("8.bias").shape == (CLASSES,)
    assert all(torch.equal(x, network.model.state_dict()[name]) for name, x in start.items())


def test_classes_resizes_the_head_in_the_file(tmp_path):
    converter.export(hybrid(), tmp_path / "file", 32, classes=4)
    hybrid(classes=4).load_state_dict(load_file(tmp_path / "file"), strict=True)


def test_features_are_the_last_maps_at_each_stride(millrace, tmp_path):
    model = torchvision.models.shufflenet_v2_x0_5()
    maps = []
    for name in "conv1", "maxpool", "stage2", "stage3", "conv5":
        model.get_submodule(name).register_forward_hook(lambda _, __, y: maps.append(y))
    network = imported(model, (64, 96), tmp_path, lambda _: maps[-5:], features=True)
    assert_alike(millrace, network, (64, 96))


def test_timms_features_may_have_their_channels_last(millrace, tmp_path):
    design = {"img_size": 64, "embed_dim": 8, "depths": (2, 1), "num_heads": (1, 2), "window_size": 4}
    model = pytest.importorskip("timm").create_model(
        "swin_tiny_patch4_window7_224", features_only=True, out_indices=(0, 1), **design
    )
    network = imported(
        model, (64, 64), tmp_path, lambda maps: [y.permute(0, 3, 1, 2) for y in maps], features=True
    )
    assert_alike(millrace, network, (64, 64))


# ---- What holds for any network ----


def test_ranks_with_sync_bn_are_one_batch(millrace, tmp_path):
    network = imported(hybrid(), (32, 32), tmp_path)
    case = network.case((32, 32), 5)
    ours = millrace(case, {"run.ranks": 2, "model.sync_bn": True})(1).gradients
    assert gradient_error(ours, network.step(case, torch.float64).gradients) < 1e-4


@pytest.mark.parametrize("kind", ["attention", "chances"])
def test_ranks_and_accumulation_change_no_draw(millrace, tmp_path, kind):
    network = imported(KINDS[kind](), SIZE, tmp_path)
    case = network.case(SIZE, 5)
    ours = millrace(case, {"run.ranks": 2, "data.accumulate": 2})(1).gradients
    assert gradient_error(ours, network.step(case, torch.float64).gradients) < 1e-4


def test_shared_draws_change_with_the_step_and_the_seed(millrace, tmp_path):
    network = imported(Around(lambda x, drop: x * drop(torch.ones(SIZE)), drop=nn.Dropout()), SIZE, tmp_path)
    case = network.case(SIZE, 4)
    runs = [millrace(case, {"data.batch": 2, "run.seed": seed}) for seed in (1, 2)]
    masks = {tuple((run(step).gradients["head.weight"][0] == 0).tolist()) for run in runs for step in (1, 2)}
    assert len(masks) == 4


def test_frozen_layers_and_statistics_stay(millrace, tmp_path):
    network = imported(hybrid(), (32, 32), tmp_path)
    network.model = copy.deepcopy(network.model)
    network.model[:2].requires_grad_(False)
    for norm in network.model[1], network.model[4]:
        norm.eval()
    assert_trains_alike(
        millrace, network, (32, 32), 3, {"model.freeze": ["0.*", "1.*"], "model.frozen_bn": True}
    )


@pytest.mark.parametrize("kind", ["hybrid", "attention", "norms", "pools", "products", "convolutions"])
def test_bf16_is_within_twice_the_error_of_autocast(millrace, tmp_path, kind):
    network = imported({"hybrid": hybrid, **KINDS}[kind](), SIZE, tmp_path)
    case = network.case(SIZE, 8)
    exact = network.step(case, torch.float64).gradients
    theirs = network.step(case, torch.float32, torch.bfloat16).gradients
    ours = millrace(case, {"run.precision": "bf16"})(1).gradients
    assert 1e-4 < gradient_error(ours, exact) <= 2 * gradient_error(theirs, exact)


# ---- Refusals ----


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, dy):
        return -dy


class Middle(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("seen", torch.zeros(()))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    def forward(self, x):
        return self.function(self, x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda _, x: x.topk(3, 1).values, "the module middle uses topk"),
        (lambda _, x: torch.fft.rfft2(x).abs(), "the module middle uses fft_rfft2"),
        (
            lambda _, x: x.gather(1, x.max(1, keepdim=True).indices),
            "middle uses gather with an index that depends on",
        ),
        (lambda _, x: functional.max_pool2d(x, 2, dilation=2), "middle uses max_pool2d with dilation"),
        (lambda _, x: x + torch.randn_like(x), "the module middle uses randn_like"),
        (lambda _, x: x if x.mean() > 0 else -x, "the module middle reads a tensor's values"),
        (lambda self, x: x + self.seen.add_(1), "the module middle changes a parameter or a buffer"),
        (
            lambda self, x: x * torch.rand(len(x) + 1).mean(),
            "middle draws random numbers that are not each",
        ),
        (lambda _, x: functional.dropout(x), "middle draws random numbers in evaluation"),
        (lambda _, x: x * len(x) ** 0.5, "in the module middle changes with the size of the batch"),
        (lambda _, x: Reversed.apply(x), "in training, the gradient of stem.weight is off"),
        (lambda self, x: x + 0 * self.steps.add_(1), "in training, the buffer middle.steps is off"),
        (lambda _, x: x * x.flatten().tolist()[0], "in the module middle changes|is not the module"),
    ],
)
def test_what_cannot_be_held_is_refused_by_name(tmp_path, function, message):
    with pytest.raises(converter.Refusal, match=message):
        converter.export(Around(Middle(function)), tmp_path / "file", SIZE)
    assert not list(tmp_path.iterdir())


def test_what_no_output_depends_on_is_not_refused(tmp_path):
    description = converter.export(Around(lambda x: (x.sort(1), x)[1]), tmp_path / "file", SIZE)
    assert "sort" not in str(description)


def test_a_module_that_fails_says_on_what(tmp_path):
    with pytest.raises(converter.Refusal, match=r"fails on a batch of images \[N, 3, 8, 8\]: .*channels"):
        converter.export(nn.Conv2d(1, 2, 3), tmp_path / "file", 8)


def test_the_module_and_the_generator_are_left_as_they_were(tmp_path):
    model = hybrid().double().eval()
    before, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    converter.export(model, tmp_path / "file", 32)
    assert all(
        x.dtype == before[name].dtype and torch.equal(x, before[name])
        for name, x in model.state_dict().items()
    )
    assert not model.training
    assert all(parameter.grad is None for parameter in model.parameters())
    assert torch.equal(torch.get_rng_state(), generator)


def test_only_a_network_file_is_replaced(tmp_path):
    save_file({"weight": torch.ones(1)}, tmp_path / "weights")
    with pytest.raises(converter.Refusal, match="weights is not a network file, and would be lost"):
        converter.export(hybrid(), tmp_path / "weights", 32)
    for classes in 3, 4:
        converter.export(hybrid(classes), tmp_path / "network", 32)
    assert len(load_file(tmp_path / "network")["8.bias"]) == 4
