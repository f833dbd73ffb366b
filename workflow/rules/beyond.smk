BEYOND_FIGURES = expand(
    "results/beyond/{name}.{suffix}",
    name=["alcove_attention", "alcove_ashby", "six_types", "amnesia"],
    suffix=["pdf", "png"],
)


rule beyond_six_types:
    input:
        ANALYSIS_SOURCES,
        types=DATA / "beyond/six_types.csv",
        external=find_external_files("nosofsky1994"),
    output:
        computed="results/beyond/computed/six_types.csv",
        plotted="results/beyond/plotted/six_types.csv",
    params:
        seed=SEED,
    script:
        "../scripts/beyond/six_types.py"


rule beyond_amnesia:
    input:
        ANALYSIS_SOURCES,
    output:
        computed="results/beyond/computed/amnesia.csv",
        plotted="results/beyond/plotted/amnesia.csv",
    params:
        seed=SEED,
    script:
        "../scripts/beyond/amnesia.py"


rule beyond_figures:
    input:
        FIGURE_SOURCES,
        alcove=rules.nj00_alcove.output.plotted,
        ashby=rules.nj00_ashby.output.plotted,
        six_types=rules.beyond_six_types.output.plotted,
        amnesia=rules.beyond_amnesia.output.plotted,
    output:
        BEYOND_FIGURES,
    script:
        "../../paper_figures/beyond/simulations.py"


# The rules below use the whole library, and are too slow for the target `all`.
INFERENCE_SOURCES = [
    *NP98_SOURCES,
    *sorted(set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("_papers/**/*.py")) - set(PLOT_SOURCES)),
]
NP98_TABLES = {
    "transfer": rules.np98_data.output.transfer,
    "profiles": rules.np98_data.output.profiles,
    "rules": rules.np98_data.output.rules,
    "stimuli": rules.np98_spacing.output.stimuli,
}


rule beyond_intervals:
    input:
        INFERENCE_SOURCES,
        FIVE_FOUR_SOURCES,
        FOLLOW_UP_SOURCES,
        ROOT / "workflow/scripts/beyond/observer_sampling.py",
        **NP98_TABLES,
        five_four=rules.nj00_data.output.five_four,
        five_four_profiles=rules.nj00_data.output.profiles,
        follow_up=rules.nj00_data.output.follow_up,
        training=DATA / "nj00/inferred/follow_up_training.csv",
        experiments=DATA / "nj00/experiments.csv",
    output:
        table="results/beyond/intervals.csv",
    params:
        seed=SEED,
    script:
        "../scripts/beyond/intervals.py"


rule beyond_mimicry:
    input:
        INFERENCE_SOURCES,
        **NP98_TABLES,
    output:
        table="results/beyond/mimicry.csv",
        draws="results/beyond/plotted/mimicry.csv",
    params:
        seed=SEED,
    script:
        "../scripts/beyond/mimicry.py"


rule beyond_inference_figures:
    input:
        FIGURE_SOURCES,
        intervals=rules.beyond_intervals.output.table,
        mimicry=rules.beyond_mimicry.output.table,
        draws=rules.beyond_mimicry.output.draws,
    output:
        expand("results/beyond/{name}.{suffix}", name=["intervals", "mimicry"], suffix=["pdf", "png"]),
    script:
        "../../paper_figures/beyond/inference.py"


rule beyond_covis:
    input:
        ANALYSIS_SOURCES,
        distributions=DATA / "nj00/inferred/ashby_distributions.csv",
        sample=DATA / "nj00/inferred/ashby_standard_sample.csv",
    output:
        table="results/beyond/covis.csv",
    params:
        seed=SEED,
    script:
        "../scripts/beyond/covis.py"


rule beyond_mixed:
    input:
        INFERENCE_SOURCES,
        external=find_external_files("devraj2024"),
    output:
        table="results/beyond/mixed.csv",
    params:
        seed=SEED,
        missing=MISSING_DATA_MESSAGES.get("devraj2024"),
    script:
        "../scripts/beyond/mixed.py"


rule beyond_learning_rulex:
    input:
        NP98_SOURCES,
        **NP98_TABLES,
        table_08=DATA / "np98/table_08.csv",
        table_11=DATA / "np98/table_11.csv",
    output:
        table="results/beyond/learning_rulex.csv",
        plotted="results/beyond/plotted/learning_rulex.csv",
    params:
        seed=SEED,
    script:
        "../scripts/beyond/learning_rulex.py"


rule beyond_contest:
    input:
        NP98_SOURCES,
        FIVE_FOUR_SOURCES,
        **NP98_TABLES,
        five_four=rules.nj00_data.output.five_four,
        five_four_profiles=rules.nj00_data.output.profiles,
        experiments=DATA / "nj00/experiments.csv",
    output:
        "results/beyond/contest/{dataset}.csv",
    params:
        seed=SEED,
    script:
        "../scripts/beyond/contest.py"


rule beyond_contest_table:
    input:
        expand(rules.beyond_contest.output, dataset=["ncs89", "exp1", "exp2", "five_four"]),
    output:
        "results/beyond/contest.csv",
    script:
        "../scripts/beyond/concatenate_tables.py"


rule beyond_design:
    input:
        INFERENCE_SOURCES,
        **NP98_TABLES,
    output:
        table="results/beyond/design.csv",
        plotted="results/beyond/plotted/design.csv",
    params:
        seed=SEED,
    script:
        "../scripts/beyond/design.py"


rule beyond_systems_figures:
    input:
        FIGURE_SOURCES,
        distributions=DATA / "nj00/inferred/ashby_distributions.csv",
        covis=rules.beyond_covis.output.table,
        mixed=rules.beyond_mixed.output.table,
        learning=rules.beyond_learning_rulex.output.plotted,
        contest="results/beyond/contest.csv",
        design=rules.beyond_design.output.table,
        designs=rules.beyond_design.output.plotted,
    output:
        expand(
            "results/beyond/{name}.{suffix}",
            name=["covis", "mixed", "learning_rulex", "contest", "design"],
            suffix=["pdf", "png"],
        ),
    script:
        "../../paper_figures/beyond/systems.py"


rule beyond_report:
    input:
        rules.beyond_systems_figures.output,
        rules.beyond_inference_figures.output,
        PACKAGE / "report/page.html.j2",
        item_table=DATA / "beyond/analyses.csv",
    output:
        "results/beyond/report.html",
    params:
        seed=SEED,
    script:
        "../scripts/beyond/report.py"
