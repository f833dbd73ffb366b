NP98_SOURCES = [*ANALYSIS_SOURCES, ROOT / "workflow/scripts/np98/experiment.py"]


rule np98_data:
    input:
        NP98_SOURCES,
        tables=list_table_paths("np98", DATA),
        experiments=DATA / "np98/experiments.csv",
    output:
        transfer="results/np98/data/transfer.csv",
        profiles="results/np98/data/profiles.csv",
        rules="results/np98/data/rule_numbers.csv",
        computed="results/np98/computed/data.csv",
    script:
        "../scripts/np98/prepare.py"


rule np98_spacing:
    input:
        NP98_SOURCES,
        transfer=rules.np98_data.output.transfer,
        profiles=rules.np98_data.output.profiles,
        rules=rules.np98_data.output.rules,
        printed=expand(DATA / "np98/table_{number}.csv", number=["02", "04", "05", "06", "07", "09", "10"]),
        experiments=DATA / "np98/experiments.csv",
    output:
        stimuli="results/np98/data/stimuli.csv",
    script:
        "../scripts/np98/spacing.py"


rule np98_fits:
    input:
        NP98_SOURCES,
        transfer=rules.np98_data.output.transfer,
        profiles=rules.np98_data.output.profiles,
        rules=rules.np98_data.output.rules,
        stimuli=rules.np98_spacing.output.stimuli,
    output:
        computed="results/np98/computed/fits.csv",
        rule_profiles="results/np98/plotted/rule_profiles.csv",
    params:
        seed=SEED,
    script:
        "../scripts/np98/fits.py"


rule np98_grid_figures:
    input:
        FIGURE_SOURCES,
        stimuli=rules.np98_spacing.output.stimuli,
        rule_profiles=rules.np98_fits.output.rule_profiles,
        plotted="results/np98/plotted/illustrations.csv",
    output:
        list_figure_paths("np98", 2, 3, 4, 5),
    script:
        "../../paper_figures/np98/grids.py"


rule np98_table_12:
    input:
        ANALYSIS_SOURCES,
        structures=DATA / "np98/structures_1986.csv",
        external=find_external_files("nosofsky1986"),
    output:
        computed="results/np98/computed/table_12.csv",
        plotted="results/np98/plotted/table_12.csv",
    params:
        seed=SEED,
    script:
        "../scripts/np98/table_12.py"


rule np98_illustrations:
    input:
        NP98_SOURCES,
        stimuli=rules.np98_spacing.output.stimuli,
    output:
        computed="results/np98/computed/illustrations.csv",
        plotted="results/np98/plotted/illustrations.csv",
    params:
        seed=SEED,
    script:
        "../scripts/np98/illustrations.py"


rule np98_profiles_figures:
    input:
        FIGURE_SOURCES,
        profiles="results/nj00/data/profiles.csv",
        rulex="results/nj00/computed/rulex.csv",
    output:
        list_figure_paths("np98", 1),
    script:
        "../../paper_figures/np98/profiles.py"


rule np98_observers_1986_figures:
    input:
        FIGURE_SOURCES,
        structures=DATA / "np98/structures_1986.csv",
        plotted=rules.np98_table_12.output.plotted,
    output:
        list_figure_paths("np98", 6, 8),
    script:
        "../../paper_figures/np98/observers_1986.py"


rule np98_illustrations_figures:
    input:
        FIGURE_SOURCES,
        plotted=rules.np98_illustrations.output.plotted,
    output:
        list_figure_paths("np98", 7, *range(9, 15)),
    script:
        "../../paper_figures/np98/illustrations.py"
