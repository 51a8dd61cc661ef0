import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rad.models.head import Head, Neighbours
from rad.models.pooling import AttentivePool
from rad.models.speedup import speed_up


@given(st.integers(1, 60), st.integers(1, 70))
def test_speedup_averages_each_run_and_only_its_own_frames(frames, speedup):
    hidden = torch.randn(2, frames, 3, generator=torch.Generator().manual_seed(frames))
    runs = [hidden[:, start : start + speedup].mean(dim=1) for start in range(0, frames, speedup)]
    torch.testing.assert_close(speed_up(hidden, speedup), torch.stack(runs, dim=1))


@torch.no_grad()
def test_pooling_is_a_weighted_mean_and_deviation():
    torch.manual_seed(0)
    pool, items = AttentivePool(5, 4), torch.randn(7, 5)
    weights = pool.attention(items)[:, 0].exp().numpy()
    mean = np.average(items.numpy(), axis=0, weights=weights)
    deviation = np.sqrt(np.cov(items.numpy().T, aweights=weights, bias=True).diagonal())
    np.testing.assert_allclose(pool(items), np.concatenate([mean, deviation]), atol=1e-4)


def test_pooling_identical_items_has_a_finite_gradient():
    items = torch.ones(3, 5, requires_grad=True)
    AttentivePool(5, 4)(items).sum().backward()
    assert items.grad.isfinite().all()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@torch.no_grad()
def test_sharing_neighbours_equals_the_published_form(device):
    torch.manual_seed(0)
    layers, width = 3, 6
    head = Head(layers, width, 4, databases=["bonafide"])
    queries, stored = torch.randn(5, layers, 4, width), torch.randn(7, layers, 4, width)
    slots = torch.randint(7, (5, 4, layers))
    counts = [4, 4, 3, 1, 4]

    expected = []
    for query, hits, count in zip(queries, slots, counts, strict=True):
        retrieved_KLTF = stored[hits[:count], torch.arange(layers)]
        r_q, r_k = head.mfa(query[None])[0], head.mfa(retrieved_KLTF)
        r_e = head.branches["bonafide"](r_k - r_q)
        assert (len(r_q), len(r_e)) == (4 * width, 8 * width)
        expected.append(head.classifier(torch.cat([r_e, r_q])).diff()[0])

    present = torch.arange(4) < torch.tensor(counts)[:, None]
    neighbours = Neighbours(stored.unbind(dim=1), slots, present).to(device)
    scores = head.to(device)(queries.to(device), {"bonafide": neighbours}).score_B.cpu()
    torch.testing.assert_close(scores, torch.stack(expected))


@torch.no_grad()
def test_standardising_removes_each_features_scale_and_offset():
    torch.manual_seed(0)
    head, features = Head(2, 6, 4), torch.randn(30, 2, 4, 6)
    head.mfa.standardise_to(features)
    before = head(features, {})
    shifted = features * torch.rand(2, 1, 6).add(1) * 50 + torch.randn(2, 1, 6) * 100
    head.mfa.standardise_to(shifted)
    torch.testing.assert_close(head(shifted, {}), before, atol=1e-2, rtol=0)


def test_bf16_training_keeps_features_that_ride_on_a_large_mean():
    torch.manual_seed(0)
    head, features = Head(2, 16, 4), (100 + torch.randn(30, 2, 20, 16)).half()
    head.mfa.standardise_to(features)
    exact, fast = (head.mfa(features, dtype) for dtype in (torch.float32, torch.bfloat16))
    assert torch.dist(exact, fast) < 0.05 * exact.norm()


def neighbours_of(stored_ULTF, queries):
    slots = torch.arange(len(stored_ULTF))[None, :, None].expand(queries, -1, stored_ULTF.shape[1])
    return Neighbours(stored_ULTF.unbind(dim=1), slots, torch.ones(slots.shape[:2], dtype=bool))


def test_the_pools_gradient_is_right():
    torch.manual_seed(0)
    pool, items = AttentivePool(5, 4), torch.randn(7, 5, requires_grad=True)
    weights = pool.attention(items).softmax(dim=0)
    mean = (weights * items).sum(dim=0)
    plain = torch.cat([mean, ((weights * (items - mean) ** 2).sum(dim=0) + 1e-5).sqrt()])
    inputs, direction = [items, *pool.parameters()], torch.randn(10)
    ours, theirs = (torch.autograd.grad(out @ direction, inputs) for out in (pool(items), plain))
    torch.testing.assert_close(ours, theirs)


@torch.no_grad()
def test_a_warm_start_begins_with_the_plain_heads_scores():
    torch.manual_seed(0)
    plain, retrieving = Head(2, 6, 4), Head(2, 6, 4, ["bonafide"])
    queries = torch.randn(5, 2, 4, 6)
    plain.mfa.standardise_to(queries)
    retrieving.start_from(plain.state_dict())
    found = {"bonafide": neighbours_of(torch.randn(3, 2, 4, 6), 5)}
    torch.testing.assert_close(retrieving(queries, found).score_B, plain(queries, {}).score_B)


@torch.no_grad()
def test_a_like_example_among_the_spoofs_lowers_the_contrast():
    torch.manual_seed(0)
    head, query = Head(2, 6, 4, ["bonafide", "spoof"]), torch.randn(1, 2, 4, 6)
    others = neighbours_of(torch.randn(3, 2, 4, 6), 1)
    alike = neighbours_of(query + 0.01 * torch.randn(3, 2, 4, 6), 1)
    assert head(query, {"bonafide": others, "spoof": others}).contrast_B == 0
    assert head(query, {"bonafide": others, "spoof": alike}).contrast_B < 0
    assert head(query, {"bonafide": alike, "spoof": others}).contrast_B > 0


def test_thinning_keeps_a_real_neighbour_for_each_query():
    torch.manual_seed(0)
    present = torch.arange(10) < torch.randint(1, 11, (500, 1))
    kept = Neighbours([], torch.empty(0), present).thinned(0.5).present_BK
    assert kept.any(dim=1).all() and not (kept & ~present).any()
    assert 0.45 < kept.sum() / present.sum() < 0.6
