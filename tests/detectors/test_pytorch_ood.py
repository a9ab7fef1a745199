from dataclasses import replace

import pytest
import torch
from pytorch_ood import detector as peer
from support import reference_of
from torch import nn

from misgiving.detectors import MSP, ClassMean, Energy, MutualInformation, PytorchOOD
from misgiving.errors import ConfigError, NotApplicableError
from misgiving.networks import Blueprint


@pytest.fixture(scope="module")
def case():
    torch.manual_seed(0)
    model = Blueprint("plain", "compact", (1, 8, 8), 3, width=0.06).build()
    x, y = torch.rand(260, 1, 8, 8), torch.arange(260) % 3
    x[torch.arange(260), 0, y] += 1
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(25):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    reference = reference_of(model.eval(), (x[:200], y[:200]), (x[200:], y[200:]))
    return model, replace(reference, train_batches=[(x[:200], y[:200])]), torch.rand(9, 1, 8, 8)


THEIRS = {
    "MaxLogit": lambda model: peer.MaxLogit(model),
    "GEN": lambda model: peer.GEN(model),
    "fDBD": lambda model: peer.fDBD(model[:-1], model[-1]),
    "NNGuide": lambda model: peer.NNGuide(model[:-1], model[-1]),
    "SHE": lambda model: peer.SHE(model[:-1], model[-1]),
    "ood_knn": lambda model: peer.KNN(model[:-1]),
    "ReAct": lambda model: peer.ReAct(model[:-2], model[-2:]),
    "ASH": lambda model: peer.ASH(model[:-2], model[-2:]),
    "RankFeat": lambda model: peer.RankFeat(model[:-3], model[-3:]),
    "ood_odin": lambda model: peer.ODIN(model),
}


@pytest.mark.parametrize("name", THEIRS)
def test_the_adapter_gives_the_librarys_own_scores(name, case):
    model, reference, x = case
    theirs = THEIRS[name](model).fit(reference.train_batches)
    found = PytorchOOD(name).fit(reference).score(reference.extractor(x))
    torch.testing.assert_close(found, theirs(x).detach().double(), rtol=1e-3, atol=1e-4)


def test_every_detector_of_the_library_scores_or_names_the_setting_that_it_needs(case):
    _, reference, x = case
    refused = {}
    for name in (name for name, found in vars(peer).items() if isinstance(found, type)):
        try:
            assert PytorchOOD(name).fit(reference).score(reference.extractor(x)).shape == (9,)
        except NotApplicableError as reason:
            refused[name] = str(reason)
    assert refused == {"MCM": "it needs the setting text_embeddings", "WeightedEBO": "it needs the setting weights"}
    with pytest.raises(ConfigError, match="no detector named 'fdbb'"):
        PytorchOOD("fdbb")


def test_class_mean_against_a_direct_computation(case):
    _, reference, x = case
    means = torch.stack([reference.train.embedding[reference.labels == label].mean(0) for label in range(3)])
    outputs = reference.extractor(x)
    expected = 1 - torch.cosine_similarity(outputs.embedding[:, None], means, 2).amax(1)
    torch.testing.assert_close(ClassMean().fit(reference).score(outputs).float(), expected, atol=1e-5, rtol=1e-3)


def test_an_ensemble_keeps_the_size_of_its_logits_and_has_a_mutual_information():
    model, x = Blueprint("ensemble", "mlp", (1, 4, 4), 3, width=0.02).build().eval(), 9 * torch.randn(60, 1, 4, 4)
    reference = reference_of(model, (x, torch.arange(60) % 3), (x, torch.arange(60) % 3))
    outputs, draws = reference.extractor(x), model(x).draws.detach().double()
    p = draws.softmax(2)
    expected = {
        MSP: 1 - p.mean(0).amax(1),
        Energy: -draws.logsumexp(2).mean(0),
        MutualInformation: torch.special.entr(p.mean(0)).sum(1) - torch.special.entr(p).sum(2).mean(0),
    }
    for detector, scores in expected.items():
        torch.testing.assert_close(detector().fit(reference).score(outputs), scores, atol=1e-5, rtol=1e-4)
