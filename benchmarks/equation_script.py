"""A script in pandas, NumPy and SciPy that predicts, fits or simulates any model without learning.

python -m benchmarks.equation_script TASK FILE JOBS, where JOBS is JSON with the arguments of `main` by model. The file
is not validated.
"""

import json
import sys
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.equation_fitting import ParameterVector
from benchmarks.equations import EQUATIONS, Stimuli


def main(
    task: str, table: pd.DataFrame, name: str, values: dict, geometry: list, rules: list | None, participant_count: int
) -> None:
    """Run `task` ("fit", "predict" or "simulate") with the model `name`, and print the result as CSV."""
    items = table[table.replicate == 0] if task == "fit" else table
    coordinates = items.filter(regex=r"^d\d").to_numpy()
    labels = pd.factorize(items.label, sort=True)[0]
    stimuli = Stimuli(
        coordinates, coordinates[labels >= 0], labels[labels >= 0], *geometry, rules and np.array(rules), task == "fit"
    )
    predict = partial(EQUATIONS[name], np, stimuli)
    values = {key: np.array(value) for key, value in values.items()}
    if task == "fit":
        vector = ParameterVector(name, {key: value.shape for key, value in values.items()})
        evaluate_point = vector.create_finite_difference_objective(predict)
        counts = table.filter(regex="^n_").to_numpy(float)
        output = pd.DataFrame(
            {
                "nll": [
                    vector.minimize_loss(evaluate_point, participant_counts)
                    for participant_counts in np.split(counts, len(table) // len(coordinates))
                ]
            }
        )
    elif task == "predict":
        output = items.join(pd.DataFrame(predict(**values)).add_prefix("predicted_"))
    else:
        cumulative = predict(**values)[:, :-1].cumsum(axis=1)
        draws = np.random.default_rng(0).random((participant_count, len(coordinates), 1))
        responses = (draws >= cumulative).sum(axis=2).ravel()
        participant, row = np.indices((participant_count, len(coordinates))).reshape(2, -1)
        output = items.take(row).assign(participant=participant + 1, trial=row + 1, response=responses)
    output.to_csv(sys.stdout, index=False, float_format="%.10g")


if __name__ == "__main__":
    for model, job in json.loads(sys.argv[3]).items():
        main(sys.argv[1], pd.read_csv(sys.argv[2]), model, **job)
