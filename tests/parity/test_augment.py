"""The loader's augmentations against torchvision's on Pillow images.

Each row must be what torchvision makes of the image with one of the draws that it could have made, and the
rows together must use the whole range of those draws."""

import itertools

import numpy as np
import pytest
import torch
from loader_driver import Data, photo
from oracle import MEAN
from torchvision.transforms import InterpolationMode, RandomErasing, autoaugment, functional, v2

WIDTH, HEIGHT = 48, 36
IMAGE = photo(WIDTH, HEIGHT).point(lambda level: 20 + level * 3 // 4)  # so that autocontrast has work
FILL = [round(255 * mean) for mean in MEAN]
BILINEAR = InterpolationMode.BILINEAR
WHOLE = {"augment_crop_area": [1, 1], "augment_crop_aspect": [WIDTH / HEIGHT] * 2, "augment_flip": 0}
MAGNITUDES = 31


@pytest.fixture
def rows(tmp_path):
    data = Data(tmp_path)
    data.add("train/a/x.png", "train/b/x.png", image=IMAGE)

    def load(count, **augment):
        settings = {f"augment_{key}": value for key, value in augment.items()}
        (batch,) = data.batches("train", 1, data_size=[HEIGHT, WIDTH], data_batch=count, **WHOLE, **settings)
        return batch["image"].astype(np.int16)

    return load


def nearest(rows, views):
    """For each row, the number of the view that it is most like, and how far each level is from that."""
    views = np.array([np.asarray(view) for view in views], np.int16)
    numbers = np.array([np.abs(views - row).sum(axis=(1, 2, 3)).argmin() for row in rows])
    return numbers, np.abs(views[numbers] - rows)


def operations(policy, magnitudes):
    """(name, amount) of all that torchvision's policy may draw."""
    size = [(HEIGHT, WIDTH)] if isinstance(policy, autoaugment.RandAugment) else []
    for name, (amounts, signed) in policy._augmentation_space(MAGNITUDES, *size).items():
        # Rounded, or a shift of 16 pixels would come to 15.999999, and so to 15.
        for amount in amounts[magnitudes].double().round(decimals=4).tolist() if amounts.ndim else [0]:
            yield from {(name, amount), (name, -amount if signed else amount)}


def apply(image, operation):
    return autoaugment._apply_op(image, *operation, BILINEAR, FILL)


def assert_near(distances, most):
    """A pixel whose centre falls right on the border of a warped image may take either side."""
    assert (distances > most).any(axis=3).mean(axis=(1, 2)).max() <= 0.01


@pytest.mark.parametrize("magnitude", [4, 9, 20, 30])
def test_randaugment(rows, magnitude):
    drawn = list(operations(autoaugment.RandAugment(), [magnitude]))
    ours = rows(400, policy="rand", policy_count=1, policy_magnitude=magnitude)
    theirs = np.array([apply(IMAGE, operation) for operation in drawn], np.int16)
    assert_near(nearest(ours, theirs)[1], 2)
    assert_near(nearest(theirs, ours)[1], 2)


def test_randaugment_applies_one_operation_after_another(rows):
    drawn = list(itertools.product(operations(autoaugment.RandAugment(), [9]), repeat=2))
    views = [apply(apply(IMAGE, first), second) for first, second in drawn]
    numbers, distances = nearest(rows(60, policy="rand"), views)
    assert np.median(distances.mean(axis=(1, 2, 3))) < 0.6
    assert sum("Identity" not in str(drawn[number]) for number in numbers) > 30


def test_trivialaugment(rows):
    drawn = list(operations(autoaugment.TrivialAugmentWide(), list(range(MAGNITUDES))))
    numbers, distances = nearest(rows(300, policy="trivial"), [apply(IMAGE, one) for one in drawn])
    assert_near(distances, 2)
    assert len({drawn[number][0] for number in numbers}) == 14
    assert max(abs(amount) for name, amount in (drawn[n] for n in numbers) if name == "Rotate") > 100


@pytest.mark.parametrize("setting", [{"grey": 0.3}, {"blur": 0.3, "blur_sigma": 1}, {"erase": 0.3}])
def test_a_chance_is_the_share_of_images_that_change(rows, setting):
    assert 0.25 < (rows(1000, **setting) != np.asarray(IMAGE)).any(axis=(1, 2, 3)).mean() < 0.35


def test_rotation(rows):
    angles = np.linspace(-20, 20, 2001)
    views = [functional.rotate(IMAGE, angle, BILINEAR, fill=FILL) for angle in angles]
    numbers, distances = nearest(rows(24, rotation=20), views)
    assert_near(distances, 2)
    assert np.ptp(angles[numbers]) > 30


def test_hue(rows):
    """Against the tensor form, as Pillow keeps a hue in eight bits."""
    turns = np.linspace(-0.4, 0.4, 2001)
    tensor = functional.pil_to_tensor(IMAGE)
    views = [functional.adjust_hue(tensor, turn).permute(1, 2, 0) for turn in turns]
    numbers, distances = nearest(rows(24, hue=0.4), views)
    assert distances.max() <= 1
    assert np.ptp(turns[numbers]) > 0.6


def test_grey(rows):
    assert nearest(rows(2, grey=1), [functional.rgb_to_grayscale(IMAGE, 3)])[1].max() <= 1


@pytest.mark.parametrize("sigma", [0.1, 0.8, 2, 7])
def test_blur(rows, sigma):
    side = 2 * int(np.ceil(3 * sigma)) + 1
    view = functional.gaussian_blur(IMAGE, side, sigma)
    assert nearest(rows(2, blur=1, blur_sigma=sigma), [view])[1].max() <= 1


def assert_same_distribution(ours, theirs):
    """Kolmogorov and Smirnov's test, at a level of 0.001."""
    both = np.concatenate([ours, theirs])
    shares = [np.searchsorted(np.sort(side), both, "right") / len(side) for side in (ours, theirs)]
    assert np.abs(shares[0] - shares[1]).max() < 1.95 * np.sqrt(1 / len(ours) + 1 / len(theirs))


def test_erasing_draws_torchvisions_rectangles(rows):
    erased = (rows(1000, erase=1) == FILL).all(axis=3) & (np.asarray(IMAGE) != FILL).any(axis=2)
    down, across = erased.any(axis=2), erased.any(axis=1)
    ours = np.stack([down.argmax(1), across.argmax(1), down.sum(1), across.sum(1)], axis=1)
    assert (erased.sum(axis=(1, 2)) == ours[:, 2] * ours[:, 3]).all()
    tensor = torch.zeros(3, HEIGHT, WIDTH)
    theirs = np.array([RandomErasing.get_params(tensor, (0.02, 0.33), (0.3, 3.3), [0])[:4] for _ in ours])
    for column in range(4):
        assert_same_distribution(ours[:, column], theirs[:, column])


@pytest.mark.parametrize(("key", "alpha"), [("mixup", 0.2), ("mixup", 0.8), ("mixup", 5), ("cutmix", 1)])
def test_mixed_shares_are_drawn_as_torchvision_draws_them(tmp_path, key, alpha):
    data = Data(tmp_path)
    data.add(*(f"train/{number}/x.png" for number in range(8)))
    batches = data.batches("train", 400, data_batch=8, data_size=[HEIGHT, WIDTH], **{f"augment_{key}": alpha})
    ours = np.concatenate([batch["target"][range(8), batch["label"]][::2] for batch in batches])
    mix = {"mixup": v2.MixUp, "cutmix": v2.CutMix}[key](alpha=float(alpha), num_classes=2)
    pair = torch.zeros(2, 3, HEIGHT, WIDTH), torch.arange(2)
    assert_same_distribution(ours, np.array([float(mix(*pair)[1][0, 0]) for _ in ours], np.float32))
