import warnings

import arviz as az
import numpy as np
import pytest
from scipy.stats import norm

import bayescat as bc
from bayescat.comparison.criteria import pointwise_terms


def test_loo_is_arvizs_and_waic_is_the_formula(group):
    tree, ours = group.with_log_likelihood(), bc.loo(group)
    terms = tree["log_likelihood"]["response"].to_numpy().reshape(4000, -1)
    penalty = terms.var(axis=0, ddof=1).sum()
    assert (ours.p_waic, ours.elpd_waic) == pytest.approx((penalty, np.log(np.exp(terms).mean(axis=0)).sum() - penalty))
    with warnings.catch_warnings(action="ignore"):
        theirs = az.loo(tree, reff=1)
    assert (ours.elpd_loo, ours.p_loo, ours.se) == pytest.approx((theirs.elpd, theirs.p, theirs.se), abs=1e-3)


def test_a_constant_term_is_scored_directly():
    row = pointwise_terms(np.full((1000, 1), np.log(0.5))).iloc[0]
    assert row[["elpd_loo", "elpd_waic", "p_loo", "pareto_k"]].tolist() == pytest.approx([np.log(0.5)] * 2 + [0, 0])


@pytest.mark.parametrize("lapse", [0, 0.02])
def test_easy_trials_give_neither_nan_nor_an_alarm(lapse):
    z = np.random.default_rng(0).normal([4, 5, 8, 12, 40], [0.7, 1, 1, 1, 1], (4000, 5))
    terms = pointwise_terms(np.log(lapse / 2 + (1 - lapse) * norm.cdf(z)))
    assert np.isfinite(terms.drop(columns="pareto_k_bad")).all(axis=None)
    assert not terms["pareto_k_bad"].any()


def test_an_influential_trial_is_flagged():
    z = np.random.default_rng(0).normal(-3, 1.5, (4000, 1))
    assert pointwise_terms(norm.logcdf(z))["pareto_k_bad"].item()


def test_a_response_that_one_draw_rules_out_is_flagged_and_never_nan():
    log_lik = -100 * np.abs(np.random.default_rng(0).standard_t(2, size=(50, 200)))
    terms, two_worst = pointwise_terms(log_lik), np.sort(log_lik, axis=0)[:2]
    assert np.isfinite(terms["elpd_loo"]).all()
    assert terms["pareto_k_bad"][two_worst[1] - two_worst[0] > 100].all()
