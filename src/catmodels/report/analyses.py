"""The analyses of a result: the one table from which the command line and studies run them, and reports show them.

The imports are lazy, because the command line's help loads this module.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

lazy import pandas as pd

from catmodels.report import analysis_figures
from catmodels.report.analysis_figures import Tables
lazy from catmodels.analysis.results import Result
lazy from catmodels.inference.cross_fitting import cross_fit
lazy from catmodels.inference.cross_validation import cross_validate
lazy from catmodels.inference.frequencies import model_frequencies
lazy from catmodels.inference.intervals import intervals
lazy from catmodels.inference.likelihood_ratio import likelihood_ratio
lazy from catmodels.inference.pooling import pool
lazy from catmodels.report.page import Section
lazy from catmodels.report.signatures import get_choices
lazy from catmodels.validation import check_choice


@dataclass(frozen=True)
class SectionSpec:
    """A section of a report. One without a `table_name` is included if it has a figure."""

    table_name: str | None
    title: str
    caption: str
    render_figure: Callable[[Tables], bytes | None] | None = None


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """A function of the library that takes a `Result`.

    Attributes
    ----------
    get_function : callable
        Imports and returns the function. That returns a `Result` with more columns, tables, or both.
    section : SectionSpec
        Its section in a report.
    table_names : tuple of str
        The names of the tables that it returns, in order.
    option_names : tuple of str
        The keywords that the command line may pass.
    compare_method : str or None
        The value of ``catmodels compare --method`` that selects it.
    scope : {"group", "all_groups", "scores"}
        What it reads, which decides where a study runs it: one group's fits, every group's, or only their table.
    min_group_count, min_model_count : int
        The smallest result that the function accepts. A study checks these before it fits anything.
    """

    get_function: Callable[[], Callable[..., Any]]
    section: SectionSpec
    table_names: tuple[str, ...] = ()
    option_names: tuple[str, ...] = ()
    compare_method: str | None = None
    scope: Literal["group", "all_groups", "scores"] = "group"
    min_group_count: int = 1
    min_model_count: int = 1

    def check_choices(self, options: Mapping[str, Any], format_name: Callable[[str], str] = str) -> None:
        """Raise InputError if an option is not one of the function's choices. This needs no fit."""
        for name, value in options.items():
            if choices := get_choices(self.get_function(), name):
                check_choice(format_name(name), value, *choices)

    def run(self, result: Result, *model_names: str, **options: Any) -> tuple[Result, dict[str, pd.DataFrame]]:
        """Return the result, with any columns that the analysis adds, and the analysis's tables by name."""
        returned = self.get_function()(result, *model_names, **options)
        outputs = list(returned) if isinstance(returned, tuple) else [returned]
        if isinstance(outputs[0], Result):
            result = outputs.pop(0)
        return result, dict(zip(self.table_names, outputs, strict=True))


# By the key in a study file, in the order in which they are run and reported.
ANALYSES = {
    "intervals": Analysis(
        get_function=lambda: intervals,
        option_names=("method", "resamples"),
        section=SectionSpec(
            None,
            "Intervals",
            "An arrowhead marks a limit that the data do not determine.",
            analysis_figures.render_intervals,
        ),
    ),
    "pooling": Analysis(
        get_function=lambda: pool,
        table_names=("population",),
        scope="all_groups",
        min_group_count=3,
        section=SectionSpec(
            "population",
            "Partial pooling",
            "The distribution over groups: its center, and one SD below and above it.",
            analysis_figures.render_shrinkage,
        ),
    ),
    "likelihood_ratio": Analysis(
        get_function=lambda: likelihood_ratio,
        table_names=("likelihood_ratio",),
        option_names=("resamples",),
        compare_method="lrt",
        min_model_count=2,
        section=SectionSpec(
            "likelihood_ratio",
            "Likelihood-ratio test",
            "A small p is evidence against the null model. The column method names the reference distribution.",
            analysis_figures.render_likelihood_ratio,
        ),
    ),
    "cross_validation": Analysis(
        get_function=lambda: cross_validate,
        table_names=("cross_validation",),
        option_names=("across", "folds"),
        compare_method="cv",
        section=SectionSpec(
            "cross_validation",
            "Cross-validation",
            "cv_nll is the -ln L of held-out responses, and cv_rt_nll that of any held-out times; lower is better.",
            analysis_figures.render_cross_validation,
        ),
    ),
    "frequencies": Analysis(
        get_function=lambda: model_frequencies,
        table_names=("frequencies",),
        compare_method="frequencies",
        scope="scores",
        min_group_count=2,
        min_model_count=2,
        section=SectionSpec(
            "frequencies",
            "Model frequencies",
            "protected_exceedance is the probability of being the most frequent model. It allows for omnibus_risk, the "
            "probability that all models are equally frequent.",
            analysis_figures.render_frequencies,
        ),
    ),
    "mimicry": Analysis(
        get_function=lambda: cross_fit,
        table_names=("mimicry", "mimicry_draws"),
        option_names=("resamples",),
        compare_method="mimicry",
        min_model_count=2,
        section=SectionSpec(
            "mimicry",
            "Mimicry",
            "How often the model that generated simulated data is identified; 0.5 is perfect mimicry.",
            analysis_figures.render_mimicry,
        ),
    ),
}
COMPARE_METHODS = {analysis.compare_method: analysis for analysis in ANALYSES.values() if analysis.compare_method}

# A recovery analyzes a design, and not a result.
RECOVERY_SECTIONS = (
    SectionSpec(
        "recovery_parameters",
        "Parameter recovery",
        "Coverage is that of the 95% interval.",
        analysis_figures.render_parameter_recovery,
    ),
    SectionSpec(
        "recovery_confusion",
        "Model recovery",
        "How often each model is named as best for each source. tied is how often none is, and wrong_strong how often "
        "a wrong model is named with strong evidence.",
        analysis_figures.render_confusion,
    ),
    SectionSpec(
        "recovery_mimicry", "Mimicry on the design", "How often the difference in -ln L identifies the source."
    ),
)
RECOVERY_SUMMARY_NAMES = tuple(spec.table_name for spec in RECOVERY_SECTIONS if spec.table_name)
RECOVERY_TABLE_NAMES = (*RECOVERY_SUMMARY_NAMES, "recovery_estimates", "recovery_scores")
TABLE_NAMES = (*(name for analysis in ANALYSES.values() for name in analysis.table_names), *RECOVERY_TABLE_NAMES)


def create_sections(tables: Tables) -> Iterator[Section]:
    """Yield a report's section for each analysis whose output is in `tables`."""
    for spec in (*(analysis.section for analysis in ANALYSES.values()), *RECOVERY_SECTIONS):
        table = None if spec.table_name is None else tables.get(spec.table_name, pd.DataFrame())
        if table is None or len(table):
            image = spec.render_figure(tables) if spec.render_figure else None
            if table is not None or image:
                yield Section(spec.title, spec.caption, table, image)
