from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rad.config import RaisSettings
from rais.selection import auxiliary, policies
from rais.selection.policies import Held, Seen, keep_for_dev
from rais.selection.sampling import herding_order, informed_order

seeds = st.integers(0, 2**32)
shares = st.sampled_from([0.2, 0.5, 0.8, 0.9])


def random_clips(rng, count, spoof_odds=0.6):
    is_spoof = rng.random(count) < spoof_odds
    return is_spoof, rng.integers(4, size=count) + 4 * ~is_spoof, rng.random(count)


def published_round_robin(members, labels, importance):
    groups = {}
    for clip in sorted(members, key=lambda clip: -importance[clip]):
        groups.setdefault(labels[clip], []).append(clip)
    taken = []
    while any(groups.values()):
        taken += [group.pop(0) for group in groups.values() if group]
    return taken


@given(seeds, st.integers(0, 80), shares)
def test_each_class_is_taken_round_robin_by_importance(seed, count, share):
    is_spoof, labels, importance = random_clips(np.random.default_rng(seed), count)
    order = informed_order(is_spoof, labels, importance, share)
    for members in (is_spoof, ~is_spoof):
        expected = published_round_robin(np.flatnonzero(members), labels, importance)
        assert order[members[order]].tolist() == expected


@given(seeds, st.floats(0, 1), shares)
def test_every_prefix_has_the_ratio_and_a_short_class_is_filled_by_the_other(seed, odds, share):
    is_spoof, labels, importance = random_clips(np.random.default_rng(seed), 60, odds)
    spoofs = is_spoof[informed_order(is_spoof, labels, importance, share)].cumsum()
    sizes = np.arange(1, 61)
    due = np.clip(share * sizes, sizes - (~is_spoof).sum(), is_spoof.sum())
    assert np.abs(spoofs - due).max() <= 0.5 + 1e-9


def run_stream(policy, settings, sizes, rng, odds=0.6):
    """Yields the buffer's columns after each experience, beside every clip offered so far."""
    buffer = offered = np.empty((0, 4))
    for number, size in enumerate(sizes):
        is_spoof, labels, importance = random_clips(rng, size, odds)
        if isinstance(policy, policies.Informed):
            order = informed_order(is_spoof, labels, importance, settings.spoof_share)
        else:
            seen = Seen(is_spoof, importance, rng.normal(size=(size, 3)))
            order, importance, _ = policy.rank(seen, settings, rng)
        new = np.column_stack([np.full(size, number), is_spoof, importance, labels])
        both = np.vstack([buffer, new[order[: settings.buffer_size]]])
        buffer = both[policy.keep(Held(both[:, 0], both[:, 1] > 0, both[:, 2]), settings)]
        offered = np.vstack([offered, new])
        yield buffer, offered


POLICIES = [policies.Informed(), policies.Policy(), policies.Herding()]


@pytest.mark.parametrize("policy", [*POLICIES, policies.Reservoir(), policies.ClassBalanced()])
@given(seeds, st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(6, 50))
def test_a_buffer_is_full_but_never_too_full(policy, seed, sizes, size):
    settings = RaisSettings(buffer_size=size)
    for buffer, offered in run_stream(policy, settings, sizes, np.random.default_rng(seed)):
        assert len(buffer) == len(np.unique(buffer, axis=0)) == min(size, len(offered))


@pytest.mark.parametrize("policy", POLICIES)
@given(seeds, st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(6, 50))
def test_experiences_get_equal_shares_unless_they_are_smaller(policy, seed, sizes, size):
    settings = RaisSettings(buffer_size=size)
    for buffer, _ in run_stream(policy, settings, sizes, np.random.default_rng(seed)):
        counts = np.bincount(buffer[:, 0].astype(int))
        assert (counts >= np.minimum(counts.max() - 1, sizes[: len(counts)])).all()


@given(seeds, st.integers(6, 60), shares)
def test_the_ratio_and_the_labels_survive_every_shrink(seed, size, share):
    settings, rng = RaisSettings(buffer_size=size, spoof_share=share), np.random.default_rng(seed)
    for buffer, _ in run_stream(policies.Informed(), settings, [400] * 5, rng):
        for number in np.unique(buffer[:, 0]):
            _, is_spoof, _, labels = buffer[buffer[:, 0] == number].T
            assert abs(is_spoof.sum() - share * len(labels)) <= 0.5 + 1e-9
            for half in np.bincount(labels.astype(int), minlength=8).reshape(2, 4):
                assert np.ptp(half) <= 1


def test_the_authors_shrink_keeps_the_most_important_and_can_lose_a_class():
    held = Held(np.repeat([0, 1], 4), np.tile([True, False], 4), np.tile([0.9, 0.1, 0.8, 0.2], 2))
    kept = {
        rule: policies.Informed().keep(held, RaisSettings(buffer_size=4, shrink=rule)).tolist()
        for rule in ("order", "importance")
    }
    assert kept == {"order": [0, 1, 4, 5], "importance": [0, 2, 4, 5]}


def test_a_reservoir_follows_the_data_and_a_balanced_one_does_not():
    settings, rng = RaisSettings(buffer_size=400), np.random.default_rng(0)
    *_, (buffer, _) = run_stream(policies.Reservoir(), settings, [3000, 1000], rng, odds=0.9)
    assert buffer[:, :2].mean(axis=0) == pytest.approx([0.25, 0.9], abs=0.05)
    *_, (buffer, _) = run_stream(policies.ClassBalanced(), settings, [3000, 1000], rng, odds=0.9)
    assert buffer[:, 1].sum() == 200


def test_each_herding_pick_brings_the_mean_closest():
    unit = np.random.default_rng(0).normal(1, 1, (30, 5))
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    picks = []
    for _ in range(10):
        distances = {
            clip: np.linalg.norm(unit[[*picks, clip]].mean(axis=0) - unit.mean(axis=0))
            for clip in set(range(30)) - set(picks)
        }
        picks.append(min(distances, key=distances.get))
    assert herding_order(7 * unit, 10).tolist() == picks


def test_bona_fide_dev_clips_outlast_many_experiences_of_spoofs():
    experience, is_spoof = np.repeat(np.arange(9), 20), np.arange(180) >= 10
    kept = keep_for_dev(Held(experience, is_spoof, np.zeros(180)), 18)
    assert Counter(experience[kept][is_spoof[kept]].tolist()) == dict.fromkeys(range(9), 1)
    assert (~is_spoof[kept]).sum() == 9


def test_the_auxiliary_losses_are_the_published_ones_and_never_reach_the_detector():
    torch.manual_seed(0)
    generator, summary = auxiliary.LabelGenerator(5, 6), torch.randn(7, 5, requires_grad=True)
    is_spoof = torch.arange(7) < 4
    labelling, logits = generator(summary, is_spoof), generator.layers(summary.detach())
    halves = logits[:4, :3].softmax(dim=1), logits[4:, 3:].softmax(dim=1)
    masked = torch.block_diag(*halves)
    divergences = [(1 / 3 * (1 / 3 / half.mean(dim=0)).log()).sum() for half in halves]

    losses = auxiliary.agreement_loss(labelling), auxiliary.diversity_loss(labelling, is_spoof)
    expected = (masked - logits.softmax(dim=1)).square().mean(), sum(divergences) / 2 / 6
    torch.testing.assert_close(losses, expected)
    sum(losses).backward()
    assert summary.grad is None and all(each.grad.any() for each in generator.parameters())


@given(seeds, st.sampled_from([0.0, 0.5, 1.0]), st.sampled_from([1, 1e4]))
def test_the_masked_softmax_is_stable_in_bf16_even_with_one_class(seed, odds, scale):
    torch.manual_seed(seed)
    generator, is_spoof = auxiliary.LabelGenerator(5, 90).bfloat16(), torch.rand(6) < odds
    labelling = generator(scale * torch.randn(6, 5).bfloat16(), is_spoof)
    own_half = labelling.log_masked_BK.exp().view(6, 2, 45).sum(dim=2)
    torch.testing.assert_close(own_half, torch.stack([is_spoof, ~is_spoof], dim=1).float())
    loss = auxiliary.agreement_loss(labelling) + auxiliary.diversity_loss(labelling, is_spoof)
    loss.backward()
    assert loss.isfinite() and all(each.grad.isfinite().all() for each in generator.parameters())


def test_diversity_spreads_the_labels_and_its_ablations_differ():
    rng, settings = np.random.default_rng(0), RaisSettings(aux_labels=20)
    is_spoof = np.arange(300) % 3 > 0
    summary = 3 + rng.normal(size=(300, 16)).astype(np.float32) + is_spoof[:, None]
    seen = Seen(is_spoof, rng.uniform(0.5, 1, 300), summary)
    full, narrow, unlabelled = (
        policies.Informed(**off).rank(seen, settings, np.random.default_rng(1))
        for off in ({}, {"diverse": False}, {"labelled": False})
    )
    assert ((full.labels < 10) == is_spoof).all()
    assert np.bincount(full.labels).std() < np.bincount(narrow.labels).std()
    assert (full.importance > (seen.confidence + 0.1) / 2).all()
    spoofs = unlabelled.order[is_spoof[unlabelled.order]]
    assert (np.diff(seen.confidence[spoofs]) <= 0).all()
