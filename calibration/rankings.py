"""Compare three scores on which models could be ranked: BIC, held-out -ln L and the marginal likelihood."""

import numpy as np
import pandas as pd

import catmodels as cm
from calibration.generators import simulate_participants
from calibration.report import format_markdown_table
from calibration.scoring import fit_participants
from catmodels.analysis.ranking import EVIDENCE_THRESHOLDS, STRONG_GRADES

PARTICIPANT_COUNT = 40
SIMILARITY_MODELS = ["gcm", "prototype", "alcove"]
BOUNDS = ["unidimensional", "conjunctive", "linear", "quadratic", "guess"]
# Each model of a set is the source of the data in turn, and is ranked against the others.
MODEL_SETS = [
    ("five-four", SIMILARITY_MODELS),
    ("continuous", BOUNDS),
    ("continuous", ["gcm", "rulex", "linear"]),
]
SCORE_NAMES = {"half_bic": "BIC / 2", "cv_nll": "ten-fold held-out -ln L", "marginal_nll": "`marginal_nll`"}


def measure_case(source_name, design_name, model_names, rng):
    """Return, for each participant and score, the lead of the best wrong model over the source.

    The column `is_strong_error` says whether the table names a wrong model with strong evidence.
    """
    result = fit_participants(model_names, simulate_participants(source_name, design_name, PARTICIPANT_COUNT, rng))
    table = result.table.assign(half_bic=result.table.bic / 2, cv_nll=cm.cross_validate(result, quiet=True).cv_nll)
    scores, is_source = table.set_index("participant")[list(SCORE_NAMES)], (table.model == source_name).to_numpy()
    leads = scores[is_source] - scores[~is_source].groupby("participant").min()
    return leads.assign(is_strong_error=table.evidence.isin(STRONG_GRADES)[~is_source].groupby(table.participant).any())


def main():
    rng = np.random.default_rng(0)
    cases = [(source, design_name, names) for design_name, names in MODEL_SETS for source in names]
    leads = pd.concat([measure_case(*case, rng) for case in cases], keys=range(len(cases)))
    graded_errors = leads.pop("is_strong_error")
    is_strong_error = leads > EVIDENCE_THRESHOLDS["strong"]
    columns = [(leads < 0).mean(), is_strong_error.mean(), is_strong_error.groupby(level=0).mean().max()]
    header = ["Score", "The true model is lowest", "A wrong model leads by over 3", "The same, in the worst case"]
    rows = [[title, *(f"{column[name]:.1%}" for column in columns)] for name, title in SCORE_NAMES.items()]
    print(f"{len(cases)} cases of {PARTICIPANT_COUNT} participants\n\n{format_markdown_table(header, rows)}")
    worst_rate = graded_errors.groupby(level=0).mean().max()
    print(f"A wrong model has strong `evidence` for {graded_errors.mean():.1%}; worst case {worst_rate:.1%}.")


if __name__ == "__main__":
    main()
