import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import tone

from misgiving.data import cache
from misgiving.data.batches import Share, TrainingBatches
from misgiving.data.chunks import array_part
from misgiving.data.collecting import collect
from misgiving.data.groups import carve
from misgiving.data.settings import DataSettings
from misgiving.errors import DataError
from misgiving.inputs import EEG, Images
from misgiving.inputs.augmentation import Augmentation, crop_and_flip

IMAGES = np.random.default_rng(0).integers(256, size=(40, 8, 9), dtype=np.uint8)


def numbered(labels):
    images = np.arange(len(labels), dtype=np.uint8).reshape(-1, 1, 1).repeat(5, 1).repeat(5, 2)
    return collect(array_part("numbers", images, np.array(labels)), Images((1, 5, 5)))


@given(st.lists(st.integers(0, 39), max_size=60), st.sampled_from([100, 10**6]))
def test_a_shelf_gives_back_any_rows_from_memory_or_disk(rows, in_memory):
    inputs = torch.from_numpy(IMAGES).view(40, 2, 4, 9)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "BYTES_IN_MEMORY", in_memory)
        kept = cache.InputCache((2, 4, 9), torch.uint8)
    for piece in inputs.split(7):
        kept.add(piece)
    assert kept._file._rolled == (in_memory == 100)
    assert torch.equal(kept.read(np.array(rows, int)), inputs[rows])


def test_data_that_no_disk_holds_is_refused_before_it_is_read():
    with pytest.raises(DataError, match=r"no room for .* GiB .* TMPDIR"):
        cache.InputCache((3, 2048, 2048), torch.uint8, expected=10**9)


@pytest.mark.parametrize("processes", [1, 2, 3])
def test_processes_divide_the_same_batches_and_keep_the_labels(processes):
    def batches(share):
        return list(TrainingBatches(numbered(range(100)), torch.arange(100), 10, Augmentation(), lambda: 0, share))

    shares = [batches(Share(rank, processes)) for rank in range(processes)]
    for (_, whole), *parts in zip(batches(Share()), *shares, strict=True):
        x, y = map(torch.cat, zip(*parts, strict=True))
        assert sorted(y.tolist()) == sorted(whole.tolist())
        torch.testing.assert_close(x[:, 0, 0, 0] * 255, y.float())


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 11)), min_size=2, max_size=80), st.integers(0, 9))
def test_no_group_lies_on_both_sides_of_a_split(cases, seed):
    labels, patients = zip(*cases, strict=True)
    examples = numbered(labels)
    examples.columns["Patient"] = np.array(patients)
    try:
        rest, carved, _ = carve(examples, 0.3, DataSettings(split_seed=seed))
    except DataError as error:
        assert "too few patients" in str(error)
        return
    assert not set(rest.columns["Patient"]) & set(carved.columns["Patient"])
    assert len(rest) + len(carved) == len(cases) and set(rest.labels) == set(examples.labels)


@given(st.integers(0, 3), st.booleans(), st.integers(0, 100))
def test_augmentation_is_a_shift_and_perhaps_a_mirror(shift, flip, seed):
    images = torch.from_numpy(IMAGES[:6, ..., None])
    moved = crop_and_flip(images, shift, flip, torch.Generator().manual_seed(seed))
    for image, result in zip(IMAGES, moved[..., 0].numpy(), strict=False):
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, shift), image.shape).reshape(-1, 8, 9)
        assert any((window == result).all() or (flip and (window[:, ::-1] == result).all()) for window in windows)


def test_erasing_greys_out_one_box():
    erased = (
        Images((3, 20, 20))
        .augment(torch.zeros(50, 3, 20, 20, dtype=torch.uint8), Augmentation(erase=0.5), torch.Generator())
        .amin(1)
        == 0.5
    )
    heights, widths = erased.any(2).sum(1), erased.any(1).sum(1)
    assert (erased.sum((1, 2)) == heights * widths).all() and 5 <= heights.min() < heights.max() <= 10


def test_warping_changes_pitch_and_equalising_only_level():
    x = torch.tensor(tone(100, 1, 2000), dtype=torch.float32).expand(50, 1, -1)
    warped, equalised = (
        EEG(x.shape[1:], 100).augment(x, Augmentation(**how), torch.Generator())
        for how in ({"warp": 0.1}, {"equalise": 6.0})
    )
    pitch = torch.fft.rfft(warped).abs().argmax(2)
    assert 89 <= pitch.min() < 95 and 105 < pitch.max() <= 111
    assert (torch.fft.rfft(equalised).abs().argmax(2) == 100).all()
    assert 0.49 < equalised.amax(2).min() < 0.8 and 1.25 < equalised.max() < 2.01
