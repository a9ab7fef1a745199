import torch
from hypothesis import given
from hypothesis import strategies as st

from misgiving.models.optimizer import Optimizer, orthogonalised


@given(st.integers(2, 12), st.integers(20, 40), st.booleans(), st.integers(0, 99))
def test_a_step_keeps_the_singular_vectors_and_evens_out_the_values(rows, columns, tall, seed):
    matrix = torch.randn((columns, rows) if tall else (rows, columns), generator=torch.Generator().manual_seed(seed))
    u, _, v = torch.linalg.svd(matrix, full_matrices=False)
    core = u.T @ orthogonalised(matrix) @ v.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-3, rtol=0)
    assert core.diag().min() > 0.6 and core.diag().max() < 1.25


def test_it_steps_as_torchs_muon_on_flattened_filters_and_as_adamw_elsewhere():
    filters, bias = torch.randn(6, 3, 3, 3), torch.randn(6)
    flat, other, start = filters.flatten(1).clone(), bias.clone(), filters.clone()
    ours = Optimizer([{"params": [bias]}, {"params": [filters], "muon": "float32"}], 0.01, weight_decay=0.1)
    muon = torch.optim.Muon([flat], 0.01, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    adamw = torch.optim.AdamW([other], 0.01, weight_decay=0.1)
    for _ in range(5):
        filters.grad, bias.grad = torch.randn_like(filters), torch.randn_like(bias)
        flat.grad, other.grad = filters.grad.flatten(1).clone(), bias.grad.clone()
        for optimizer in (ours, muon, adamw):
            optimizer.step()
    assert (filters.flatten(1) - flat).norm() < 0.03 * (filters - start).norm()
    torch.testing.assert_close(bias, other)


def test_an_overflow_in_float16_skips_the_step():
    filters, scaler = torch.ones(2, 2, 3, 3, requires_grad=True), torch.amp.GradScaler("cpu")
    scaler.scale((filters * torch.inf).sum()).backward()
    scaler.step(Optimizer([{"params": [filters], "muon": "float32"}], 0.01, 0.1))
    assert (filters == 1).all()
