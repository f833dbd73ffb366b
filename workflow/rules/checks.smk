def list_computed_paths(paper):
    """Return the files of computed values that the rules of `paper` write."""
    outputs = (str(path) for rule in workflow.rules for path in rule.output)
    return [path for path in outputs if path.startswith(f"results/{paper}/computed/")]


for paper in ("np98", "nj00"):

    rule:
        name:
            f"{paper}_compare"
        input:
            ANALYSIS_SOURCES,
            ROOT / "workflow/scripts/verdicts.py",
            printed=list_table_paths(paper, DATA),
            claims=DATA / f"{paper}/claims.csv",
            item_table=DATA / "items.csv",
            computed=list_computed_paths(paper),
        output:
            tables=list_table_paths(paper),
            claims=f"results/{paper}/claims.csv",
        params:
            paper=paper,
        script:
            "../scripts/compare.py"


rule summary:
    input:
        ANALYSIS_SOURCES,
        list_item_paths("np98"),
        list_item_paths("nj00"),
        claims=expand("results/{paper}/claims.csv", paper=["np98", "nj00"]),
        item_table=DATA / "items.csv",
    output:
        claims="results/claims.csv",
        inventory="results/inventory.csv",
    params:
        missing=MISSING_DATA_MESSAGES,
    script:
        "../scripts/summary.py"


rule report:
    input:
        ANALYSIS_SOURCES,
        BEYOND_FIGURES,
        list_item_paths("np98"),
        list_item_paths("nj00"),
        rules.nj00_smith.output.table,
        claims=rules.summary.output.claims,
        inventory=rules.summary.output.inventory,
        computed=list_computed_paths("np98") + list_computed_paths("nj00") + list_computed_paths("beyond"),
        item_table=DATA / "items.csv",
        beyond=DATA / "beyond/items.csv",
        errata=DATA / "errata.csv",
        template=ROOT / "workflow/report/report.html.j2",
    output:
        "results/report.html",
    params:
        seed=SEED,
        missing=list(MISSING_DATA_MESSAGES.values()),
    script:
        "../scripts/report.py"
