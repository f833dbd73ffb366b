"""Table 12 and Figure 8: RULEX, the GCM and decision bounds on Nosofsky's (1986) two observers."""

import numpy as np
import pandas as pd

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.input_tables import read_tables, require_valid
from workflow.scripts.plot_layers import PlotLayers

ANGLE, SIZE = 0, 1  # dimension indices
A, B = 0, 1  # category indices
GAUSSIAN = {"metric": "euclidean", "gradient": "gaussian"}
BOUNDS = {
    "aic": cm.QuadraticBound(perceptual_noise=cm.Free()),
    "aic_noise_by_dimension": cm.QuadraticBound(perceptual_noise=cm.Free(), noise_by_dimension=True, noise=0),
    "aic_no_perceptual_noise": cm.QuadraticBound(),
    "aic_linear": cm.LinearBound(),
}
FITS_WITH_SECOND_OPTIMUM = {"criss-cross 1 GCM", "criss-cross 2 GCM", "diagonal 2 RULEX"}

computed_values = ComputedValues()
plot_layers = PlotLayers()


def create_rulex(structure: str, trained_stimuli: pd.Series) -> cm.RULEX:
    """Return RULEX with the rule of this category structure."""
    if structure == "diagonal":
        rule = cm.single_criterion_rule(ANGLE, "t", A, B, exceptions=np.flatnonzero(trained_stimuli.isin([3, 14])))
        return cm.RULEX(rules=[rule], attention=cm.Free(), **GAUSSIAN)
    rules = {
        "dimensional": cm.single_criterion_rule(SIZE, "t", A, B),
        "criss-cross": cm.biconditional_rule({ANGLE: "x", SIZE: "y"}, same=B, different=A),
        "interior-exterior": cm.extreme_value_rule({ANGLE: ("x_low", "x_high"), SIZE: ("y_low", "y_high")}, A, B),
    }
    return cm.RULEX(rules=[rules[structure]])


def fit_cell(observer: int, structure: str, cell: pd.DataFrame) -> dict[str, float]:
    """Fit every model to one observer's counts for one structure, add the results, and return a summary."""
    stimuli = cell[["angle", "size"]].to_numpy()
    is_trained = cell.trained_as.notna()
    counts = cell[["n_A", "n_B"]].to_numpy()
    design = cm.Design(stimuli, stimuli[is_trained], cell.trained_as[is_trained] == "B")
    key = f"{structure} {observer}"

    def fit_model(model: cm.Model) -> cm.Fit:
        return cm.estimate(model, design, cm.Likelihood(counts), starts=256, seed=snakemake.params.seed)

    def compute_aic(result: cm.Fit) -> float:
        """Return the AIC of a likelihood that includes the multinomial constant."""
        return result.aic - 2 * cm.compute_log_multinomial_constant(counts)

    summary = {}
    for name, model in (
        ("RULEX", create_rulex(structure, cell.stimulus[is_trained])),
        ("GCM", cm.GCM(gamma=1, bias=cm.Free(), **GAUSSIAN)),
    ):
        best_fit = fit_model(model)
        computed_values.add_fit(f"nosofsky86 {key} {name}", best_fit)
        computed_values.add("table_12", {f"aic[{key} {name}]": compute_aic(best_fit)})
        if f"{key} {name}" in FITS_WITH_SECOND_OPTIMUM:
            second_optimum = best_fit.optima[1]
            computed_values.add_fit(f"nosofsky86 {key} {name}, second optimum", second_optimum)
            computed_values.add("table_12", {f"aic_second_optimum[{key} {name}]": compute_aic(second_optimum)})
        plot_layers.add(
            f"{name} {observer}", best_fit.population.probabilities[:, A], counts[:, A] / counts.sum(axis=1), structure
        )
        summary[name] = compute_aic(best_fit)
        if name == "RULEX":
            noisy_sigma = next(optimum.model.noise for optimum in best_fit.optima if optimum.model.noise > 0.1)
            summary |= {"sigma": best_fit.model.noise, "noisy_sigma": noisy_sigma, "k": best_fit.k}
    bound_fits = {column: fit_model(model) for column, model in BOUNDS.items()}
    computed_values.add(
        "table_12", {f"{column}[{key} QDBM]": compute_aic(result) for column, result in bound_fits.items()}
    )
    return {**summary, "structure": structure, "QDBM": compute_aic(bound_fits["aic"]), "QDBM_k": bound_fits["aic"].k}


if snakemake.input.external:
    tables = read_tables(snakemake.input.external)
    structures = pd.read_csv(snakemake.input.structures, index_col=0)
    data = (
        tables["counts"]
        .merge(tables["mds"], on=["observer", "stimulus"], validate="many_to_one")
        .sort_values("stimulus")
    )
    for (_, structure, label), rows in data.groupby(["observer", "structure", "trained_as"]):
        is_figure_6_structure = " ".join(map(str, rows.stimulus)) == structures.loc[structure, label]
        require_valid(
            is_figure_6_structure,
            "nosofsky1986/counts.csv",
            f"category {label} of the {structure} structure is not Figure 6's",
        )
    cells = pd.DataFrame(fit_cell(*key, cell) for key, cell in data.groupby(["observer", "structure"]))
    compared_cells = cells[cells.structure != "dimensional"]  # the text counts the dimensional fits as ties
    computed_values.add(
        "nosofsky86_rulex",
        {
            f"n_parameters_{name}": parameter_count
            for name, parameter_count in cells.groupby("structure").k.max().items()
        },
    )
    computed_values.add(
        "nosofsky86_rulex", mean_sigma=cells.sigma.mean(), mean_sigma_best_noisy_optimum=cells.noisy_sigma.mean()
    )
    computed_values.add("nosofsky86_rulex", cases_better_than_gcm=(compared_cells.RULEX < compared_cells.GCM).sum())
    computed_values.add(
        "nosofsky86_qdbm",
        n_parameters=cells.QDBM_k.max(),
        cases_better_than_rulex=(compared_cells.QDBM < compared_cells.RULEX).sum(),
    )
computed_values.write(snakemake.output.computed)
plot_layers.write(snakemake.output.plotted)
