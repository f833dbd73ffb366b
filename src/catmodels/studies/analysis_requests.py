"""The analyses that a study file requests, and the checks that they can run, made before anything is fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from catmodels.analysis.fit import FitJob
from catmodels.analysis.results import Result
from catmodels.exceptions import InputError
from catmodels.inference.cross_validation import check_cross_validation
from catmodels.inference.resampling import require_likelihood
from catmodels.messages import create_unknown_name_error
from catmodels.report.analyses import ANALYSES, Analysis
from catmodels.studies.config import AnalysesSection

JOINT_FIT_ANALYSES = ("intervals", "likelihood_ratio", "cross_validation")  # those that accept shared parameters
# By analysis, the function with which it rejects its input. It takes the data set, models, fit options and keywords.
OWN_CHECKS: dict[str, Callable[..., None]] = {"cross_validation": check_cross_validation}


@dataclass(frozen=True)
class AnalysisRequest:
    """An analysis with the model names and the keywords that the study file gives for it."""

    key: str
    analysis: Analysis
    model_names: Sequence[str]
    options: dict[str, Any]

    def run(self, result: Result, **options: Any) -> tuple[Result, dict[str, pd.DataFrame]]:
        return self.analysis.run(result, *self.model_names, **self.options, **options)

    def check_preconditions(self, job: FitJob) -> None:
        """Raise InputError if the analysis would reject the job's result."""
        self.analysis.check_choices(self.options)
        require_likelihood(job.settings, "This", shared=self.key in JOINT_FIT_ANALYSES)
        for name in self.model_names:
            if name not in job.models:
                raise create_unknown_name_error("model in this study called", name, list(job.models))
        if len(job.models) < self.analysis.min_model_count:
            raise InputError(f"This needs at least {self.analysis.min_model_count} models, not {len(job.models)}.")
        if job.dataset.group_count < self.analysis.min_group_count:
            raise InputError(
                f"This needs at least {self.analysis.min_group_count} groups, not {job.dataset.group_count}; "
                "set data.by."
            )
        if check_analysis := OWN_CHECKS.get(self.key):
            check_analysis(job.dataset, job.models, job.settings, **self.options)
        if self.options.get("method") == "participants" and not _has_fit_to_several_participants(job):
            raise InputError("This needs one fit to several participants; set data.participant.")


def _has_fit_to_several_participants(job: FitJob) -> bool:
    dataset = job.dataset
    fits = np.zeros_like(dataset.group) if job.settings.share and dataset.is_individual else dataset.group
    participants = pd.Series(dataset.participant[dataset.is_scored])
    return bool(participants.groupby(fits[dataset.is_scored]).nunique().max() > 1)


def list_requests(section: AnalysesSection) -> list[AnalysisRequest]:
    """Return the requested analyses of the result, in the order in which they run."""
    requests = []
    for key, analysis in ANALYSES.items():
        if setting := getattr(section, key):
            options = {} if setting is True else setting.model_dump(exclude_defaults=True)
            requests.append(AnalysisRequest(key, analysis, options.pop("models", ()), options))
    return requests
