"""Against the outputs of the paper's own code, with its authors' weights."""

import numpy as np
import pytest
import torch
from support import relative_error

from misgiving.data.collecting import collect
from misgiving.data.library import Library
from misgiving.data.readers import corrupted
from misgiving.inputs import Images
from misgiving.metrics.ranking import Ranking
from misgiving.networks import Blueprint
from misgiving.nn import Softmax, gaussian_nll, predictive_variance


def load(shared, name):
    arrays = {key: torch.from_numpy(value) for key, value in np.load(shared / "reference" / f"{name}.npz").items()}
    rule, data = name.split("_")
    activation, options = "relu" if name == "exvdp_mnist" else "elu", {"draws": 16} if rule == "envdp" else {}
    network = Blueprint(rule, f"paper_{data}", arrays["images"].shape[1:], 10, activation, options=options).build()
    with torch.no_grad():
        for key, parameter in network.named_parameters():
            parameter.copy_(arrays[key.replace("layer.weight", "mean")])
    return network, arrays


@pytest.mark.parametrize("name", ["exvdp_mnist", "unvdp_mnist", "envdp_mnist", "exvdp_cifar10", "unvdp_cifar10"])
def test_reference_vectors(shared, name):
    network, expected = load(shared, name)
    tolerance, cov_tolerance = (3e-2, 1e-1) if name.startswith("envdp") else (1e-4, 1e-4)
    with torch.no_grad():  # in training mode, for batch statistics in groups of 10
        logits = [network(Images(images.shape[1:]).for_network(images)) for images in expected["images"].split(10)]
    for key, found in (
        ("logit_mean", [g.mean for g in logits]),
        ("logit_cov", [g.covariance_matrix() for g in logits]),
    ):
        assert max(map(relative_error, torch.cat(found), expected[key], strict=True)) < tolerance
    outs = [Softmax()(group) for group in logits]
    assert relative_error(torch.cat([out.mean for out in outs]), expected["out_mean"]) < tolerance
    assert relative_error(torch.cat([out.covariance_matrix() for out in outs]), expected["out_cov"]) < cov_tolerance
    nll = torch.stack(list(map(gaussian_nll, logits, expected["labels"].split(10), strict=True))).mean()
    assert relative_error(nll, expected["nll"]) < tolerance


@pytest.mark.parametrize(
    ("name", "row", "tolerance"),
    [
        ("exvdp_mnist", (97.88, 5.567, 165.5, 84.7, 74.6, 23.8, 0.835, 0.835), 0.01),
        ("unvdp_mnist", (97.83, 2.029, 80.98, 77.2, 81.2, 19.7, 0.880, 0.875), 0.01),
        ("envdp_mnist", (97.8, 2.62, 74.3, 79.5, 74.2, 20.3, 0.853, 0.852), 0.05),
    ],
)
def test_whole_test_sets(shared, real_root, name, row, tolerance):
    network, _ = load(shared, name)

    @torch.no_grad()
    def run(part):
        examples = collect(part, Images((1, 28, 28)))
        batches = map(network, map(examples.kind.for_network, examples.read().split(100)))
        logits, variance = map(torch.cat, zip(*((b.mean, predictive_variance(b)) for b in batches), strict=True))
        doubt = -logits.double().softmax(1).amax(1)
        return logits.argmax(1).numpy() != examples.labels.astype(int), variance.numpy(), doubt.numpy()

    library, folder = Library(real_root, False, Images), real_root / "mnist_c"
    clean_errors, clean, _ = run(library.data_set("mnist", None, ("test",))["test"])
    _, fashion, _ = run(library.data_set("fashion_mnist", None, ("test",))["test"])
    errors, variance, doubt = run(corrupted.read(folder, [path.name for path in folder.iterdir()], 1000))
    static = clean[~clean_errors].mean()
    found = [100 * (1 - clean_errors.mean()), static, fashion.mean(), 100 * (1 - errors.mean())]
    found += [100 * (variance[rows] > static).mean() for rows in (errors, ~errors)]
    found += [Ranking.of(scores, errors).auroc()[0] for scores in (variance, doubt)]
    np.testing.assert_allclose(found, row, rtol=tolerance)
