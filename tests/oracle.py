"""Variational density propagation with dense matrices, written from the equations for one sample at a time.

The state is a mean (channels, height, width) and a covariance (channels, n, n), or after a linear layer a vector and
one matrix. It shares no code with the package.
"""

import torch
import torch.nn.functional as F
from scipy.stats import norm
from torch import nn


def convolution(layer, s, mean, cov):
    def patches(maps):
        options = layer.kernel_size, layer.dilation, layer.padding, layer.stride
        return F.unfold(maps[None], *options)[0].T.chunk(layer.groups, 1)

    out = layer(mean[None])[0]
    means, variances = patches(mean), patches(cov.diagonal(dim1=1, dim2=2).view_as(mean))
    covs = []
    for c, m in enumerate(layer.weight.flatten(1)):
        group = c // (layer.out_channels // layer.groups)
        p, v = means[group], variances[group]
        covs.append(s[c] * p @ p.T + torch.diag(v @ m**2 + s[c] * v.sum(1)))
    return out, torch.stack(covs)


def activation(function, rule, mean, cov, draws=8):
    means, covs = [], []
    for mu, sigma in zip(mean.flatten(1), cov, strict=True):
        n, deviation = len(mu), sigma.diagonal().clamp_min(1e-30).sqrt()
        if rule == "exvdp":
            jacobian = torch.autograd.functional.jacobian(function, mu, create_graph=True)
            means.append(function(mu))
            covs.append(jacobian @ sigma @ jacobian.T)
            continue
        if rule == "unvdp":
            steps = torch.diag(n**0.5 * deviation)
            points = function(torch.cat([mu + steps, mu - steps]))
        else:
            z = torch.tensor(norm.ppf((torch.arange(draws).double() + 0.5) / draws))
            points = function(mu + z[:, None] / z.std(correction=0) * deviation)
        centred = points - points.mean(0)
        full = centred.T @ centred / len(points)
        means.append(points.mean(0))
        covs.append(full if rule == "unvdp" else torch.diag(full.diagonal()))
    return torch.stack(means).view_as(mean), torch.stack(covs)


def max_pool(layer, mean, cov):
    out, kept = F.max_pool2d(mean, layer.kernel_size, layer.stride, layer.padding, 1, layer.ceil_mode, True)
    return out, torch.stack([sigma[rows][:, rows] for sigma, rows in zip(cov, kept.flatten(1), strict=True)])


def linear(layer, s, mean, cov):
    blocks = layer.weight.T.chunk(len(cov))
    carried = sum(w.T @ sigma @ w for w, sigma in zip(blocks, cov, strict=True))
    return layer(mean.flatten()), carried + torch.diag(s) * (mean.square().sum() + cov.diagonal(dim1=1, dim2=2).sum())


def batch_norm(layer, states):
    means = torch.stack([mean for mean, _ in states])
    centre, variance = layer.running_mean, layer.running_var
    if layer.training:
        centre, variance = means.mean((0, 2, 3)), means.var((0, 2, 3), correction=0)
    gain = (layer.weight / (variance + layer.eps).sqrt())[:, None, None]
    return [((mean - centre[:, None, None]) * gain + layer.bias[:, None, None], gain**2 * cov) for mean, cov in states]


def propagate(network, rhos, rule, x):
    """The mean (batch, classes) and covariance (batch, classes, classes) of an nn.Sequential's logits."""
    positions, rhos = x.shape[2] * x.shape[3], iter(rhos)
    states = [(image, x.new_zeros(len(image), positions, positions)) for image in x]
    for layer in network:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            s, step = F.softplus(next(rhos)), convolution if isinstance(layer, nn.Conv2d) else linear
            states = [step(layer, s, *state) for state in states]
            if isinstance(layer, nn.Linear) and layer is not network[-1]:  # pass on marginal variances
                states = [(mean[:, None, None], cov.diagonal()[:, None, None]) for mean, cov in states]
        elif isinstance(layer, nn.MaxPool2d):
            states = [max_pool(layer, *state) for state in states]
        elif isinstance(layer, nn.BatchNorm2d):
            states = batch_norm(layer, states)
        elif not isinstance(layer, nn.Flatten):
            states = [activation(layer, rule, *state) for state in states]
    return tuple(torch.stack(part) for part in zip(*states, strict=True))


def softmax(mean, cov):
    p = mean.softmax(1)
    jacobian = torch.diag_embed(p) - p[:, :, None] * p[:, None, :]
    return p, jacobian @ cov @ jacobian.mT
