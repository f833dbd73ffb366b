"""The frequencies of models in a population."""

import pandas as pd

from catmodels.analysis.results import Result
from catmodels.exceptions import InputError
from catmodels.inference import resampling
from catmodels.inference.comparison import require_same_responses
from catmodels.inference.frequency_posterior import average_over_offsets
from catmodels.messages import format_option


def model_frequencies(result: Result) -> pd.DataFrame:
    """Estimate how common each model is in the population that the groups come from.

    This is the random-effects model of Stephan et al. (2009), with a uniform prior on the frequencies and the protected
    exceedance probability of Rigoux et al. (2014). The posterior is integrated for two models, and sampled for more. A
    group's evidence for a model is its approximate marginal likelihood, exp(-`marginal_nll`). The results are
    averaged over small errors in that evidence which are common to all groups.

    Parameters
    ----------
    result : Result
        Separate fits by likelihood, of at least two models to at least two groups.

    Returns
    -------
    DataFrame
        A row for each model. `frequency` is the posterior mean of its proportion of the population. `exceedance` is the
        probability that it is the most common model, if the frequencies differ. `omnibus_risk` is the probability that
        they are all equal, from even prior odds. `protected_exceedance` allows for that, and is the figure to report.

    Raises
    ------
    InputError
        If `result` is a saved fit, has too few models or groups, or has shared parameters, with which the groups'
        evidences are not independent.
    """
    resampling.require_likelihood_result(result, "A model's frequency")
    require_same_responses(result)
    log_evidence = -result.table.reindex(columns=["marginal_nll"]).to_numpy(float)  # absent if there is one model
    by_group = pd.DataFrame(log_evidence.reshape(-1, len(result.models)), columns=list(result.models))
    by_group = by_group.dropna(axis=1, how="all").dropna()
    if min(by_group.shape) < 2:
        raise InputError(
            f"Model frequencies need two models or more, each fitted to two groups or more ({format_option('by')})."
        )
    rng = resampling.create_rng(result.fit_options.seed, "frequencies")
    frequency, exceedance, omnibus_risk = average_over_offsets(by_group.to_numpy(), rng)
    return pd.DataFrame(
        {
            "model": by_group.columns,
            "groups": len(by_group),
            "frequency": frequency,
            "exceedance": exceedance,
            "protected_exceedance": (1 - omnibus_risk) * exceedance + omnibus_risk / by_group.shape[1],
            "omnibus_risk": omnibus_risk,
        }
    )
