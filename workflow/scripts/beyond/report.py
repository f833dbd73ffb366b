"""Write one HTML page for the analyses that are too slow for the target `all`."""

from pathlib import Path

import pandas as pd

from catmodels.analysis.saved import get_package_versions
from catmodels.io.atomic import write_atomically
from catmodels.report.page import Section, render_page

sections = []
for row in pd.read_csv(snakemake.input.item_table).itertuples():
    table_path, image_path = (Path(f"results/beyond/{row.name}.{suffix}") for suffix in ("csv", "png"))
    sections.append(Section(row.title, row.text, pd.read_csv(table_path), image_path.read_bytes()))
with write_atomically(snakemake.output[0]) as temporary:
    temporary.write_text(
        render_page("Beyond the papers", [], sections, {"seed": snakemake.params.seed, **get_package_versions()}),
        encoding="utf-8",
    )
