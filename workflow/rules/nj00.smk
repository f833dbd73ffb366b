FIVE_FOUR_SOURCES = [*ANALYSIS_SOURCES, ROOT / "workflow/scripts/nj00/five_four.py"]
FOLLOW_UP_SOURCES = [*ANALYSIS_SOURCES, ROOT / "workflow/scripts/nj00/follow_up.py"]


rule nj00_data:
    input:
        ANALYSIS_SOURCES,
        tables=list_table_paths("nj00", DATA),
        experiments=DATA / "nj00/experiments.csv",
        training=DATA / "nj00/inferred/follow_up_training.csv",
        np98_structure=DATA / "np98/table_01.csv",
    output:
        five_four="results/nj00/data/five_four.csv",
        profiles="results/nj00/data/profiles.csv",
        follow_up="results/nj00/data/follow_up.csv",
        computed="results/nj00/computed/data.csv",
    script:
        "../scripts/nj00/prepare.py"


rule nj00_subgroups:
    input:
        FIVE_FOUR_SOURCES,
        five_four=rules.nj00_data.output.five_four,
        profiles=rules.nj00_data.output.profiles,
        experiments=DATA / "nj00/experiments.csv",
    output:
        computed="results/nj00/computed/subgroups.csv",
    params:
        seed=SEED,
    script:
        "../scripts/nj00/subgroups.py"


rule nj00_follow_up_gcm:
    input:
        FOLLOW_UP_SOURCES,
        follow_up=rules.nj00_data.output.follow_up,
        training=DATA / "nj00/inferred/follow_up_training.csv",
    output:
        computed="results/nj00/computed/follow_up_gcm.csv",
    params:
        seed=SEED,
    script:
        "../scripts/nj00/follow_up_gcm.py"


rule nj00_transfer_figures:
    input:
        FIGURE_SOURCES,
        profiles="results/nj00/table_05.csv",
        follow_up=rules.nj00_data.output.follow_up,
        training=DATA / "nj00/inferred/follow_up_training.csv",
    output:
        list_figure_paths("nj00", 5, 6),
    script:
        "../../paper_figures/nj00/transfer.py"


rule nj00_alcove:
    input:
        FIVE_FOUR_SOURCES,
        five_four=rules.nj00_data.output.five_four,
        profiles=rules.nj00_data.output.profiles,
        experiments=DATA / "nj00/experiments.csv",
    output:
        computed="results/nj00/computed/alcove.csv",
        plotted="results/nj00/plotted/alcove.csv",
    params:
        seed=SEED,
    script:
        "../scripts/nj00/alcove.py"


rule nj00_rulex:
    input:
        FIVE_FOUR_SOURCES,
        five_four=rules.nj00_data.output.five_four,
        profiles=rules.nj00_data.output.profiles,
        experiments=DATA / "nj00/experiments.csv",
    output:
        computed="results/nj00/computed/rulex.csv",
    params:
        seed=SEED,
    script:
        "../scripts/nj00/rulex.py"


rule nj00_atrium:
    input:
        FOLLOW_UP_SOURCES,
        follow_up=rules.nj00_data.output.follow_up,
        training=DATA / "nj00/inferred/follow_up_training.csv",
        experiments=DATA / "nj00/experiments.csv",
    output:
        computed="results/nj00/computed/atrium.csv",
    params:
        seed=SEED,
    script:
        "../scripts/nj00/atrium.py"


rule nj00_ashby:
    input:
        ANALYSIS_SOURCES,
        distributions=DATA / "nj00/inferred/ashby_distributions.csv",
        sample=DATA / "nj00/inferred/ashby_standard_sample.csv",
        table_01=DATA / "nj00/table_01.csv",
        table_02=DATA / "nj00/table_02.csv",
    output:
        computed="results/nj00/computed/ashby.csv",
        plotted="results/nj00/plotted/ashby.csv",
    params:
        seed=SEED,
    script:
        "../scripts/nj00/ashby.py"


rule nj00_smith:
    input:
        ANALYSIS_SOURCES,
        structure=DATA / "nj00/table_07.csv",
        external=find_external_files("devraj2024"),
    output:
        computed="results/nj00/computed/smith.csv",
        plotted="results/nj00/plotted/smith.csv",
        table="results/nj00/table_08_stand_in.csv",
    params:
        seed=SEED,
    script:
        "../scripts/nj00/smith.py"


rule nj00_variability:
    input:
        ANALYSIS_SOURCES,
        table=DATA / "nj00/table_C1.csv",
    output:
        computed="results/nj00/computed/variability.csv",
        plotted="results/nj00/plotted/variability.csv",
    params:
        seed=SEED,
    script:
        "../scripts/nj00/variability.py"


rule nj00_schematics:
    input:
        ANALYSIS_SOURCES,
        exemplars=DATA / "nj00/invented/schematic_exemplars.csv",
        histogram=DATA / "nj00/invented/histogram.csv",
    output:
        computed="results/nj00/computed/schematics.csv",
        plotted="results/nj00/plotted/schematics.csv",
    script:
        "../scripts/nj00/schematics.py"


rule nj00_attention_figures:
    input:
        FIGURE_SOURCES,
        schematics=rules.nj00_schematics.output.plotted,
        ashby=rules.nj00_ashby.output.plotted,
    output:
        list_figure_paths("nj00", 1, 2, 3, 4),
    script:
        "../../paper_figures/nj00/attention.py"


rule nj00_prototypes_figures:
    input:
        FIGURE_SOURCES,
        plotted=rules.nj00_smith.output.plotted,
    output:
        list_figure_paths("nj00", *range(7, 12)),
    script:
        "../../paper_figures/nj00/prototypes.py"


rule nj00_variability_figures:
    input:
        FIGURE_SOURCES,
        schematics=rules.nj00_schematics.output.plotted,
        variability=rules.nj00_variability.output.plotted,
    output:
        list_figure_paths("nj00", 12, 13, 14),
    script:
        "../../paper_figures/nj00/variability.py"
