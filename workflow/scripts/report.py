"""Write one self-contained HTML page with every item, claim and input."""

import platform
from base64 import b64encode
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from jinja2 import Environment, StrictUndefined

from catmodels.io.atomic import write_atomically

VERDICTS = {
    "reproduced": "agrees within its tolerance",
    "calibrated": "agrees, but helped to infer the inputs",
    "improved": "a better optimum than the printed one",
    "differs": "does not agree; the reason is given",
    "needs data": "rests on data that are not available",
}
PAPERS = {"np98": "Nosofsky & Palmeri (1998)", "nj00": "Nosofsky & Johansen (2000)", "beyond": "Beyond the papers"}


def read_text_table(path: str | Path) -> pd.DataFrame:
    """Read a CSV file with every cell as a string."""
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def round_text(text: str) -> str:
    """Round a number to 4 significant digits, or to 5 from 100 up. Other text is returned unchanged."""
    try:
        return f"{float(text):.4g}" if abs(float(text)) < 100 else f"{float(text):.5g}"
    except ValueError:
        return text


def load_item_content(path: Path) -> dict[str, object]:
    """Return the template variables `table` and `image` (a base64 PNG) of an item's file. One of them is None."""
    if path.suffix == ".pdf":
        return {"table": None, "image": b64encode(path.with_suffix(".png").read_bytes()).decode()}
    table = read_text_table(path)
    computed_columns = table.filter(like="_computed").map(lambda text: round_text(text) if text else "")
    return {"table": table.assign(**computed_columns), "image": None}


claims = read_text_table(snakemake.input.claims)
inventory = read_text_table(snakemake.input.inventory)
item_table = pd.concat(
    [
        inventory.merge(read_text_table(snakemake.input.item_table)[["paper", "item", "inputs"]]),
        read_text_table(snakemake.input.beyond),
    ]
)
items = [
    {
        **row,
        **load_item_content(Path(row["file"])),
        "claims": claims[(claims.paper == row["paper"]) & (claims["item"] == row["item"])],
    }
    for row in item_table.to_dict("records")
]
computed_values = pd.concat(
    read_text_table(path).assign(paper=Path(path).parts[1]) for path in snakemake.input.computed
)
unprinted_values = computed_values.merge(claims[["paper", "item", "quantity"]], how="left", indicator=True).query(
    "_merge == 'left_only'"
)
errata = read_text_table(snakemake.input.errata)
errata["claims"] = [
    claims[(claims.paper == row.paper) & (claims["item"] + " " + claims.quantity).str.fullmatch(row.claims)]
    for row in errata.itertuples()
]

environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
environment.filters["round_text"] = round_text
page = environment.from_string(Path(snakemake.input.template).read_text(encoding="utf-8")).render(
    verdicts=VERDICTS,
    papers=PAPERS,
    counts=pd.crosstab(claims.verdict, claims.paper).reindex(VERDICTS, fill_value=0),
    errata=errata.to_dict("records"),
    items=items,
    text_claims=claims[~claims["item"].str.match("table|figure")],
    unprinted_values=unprinted_values[
        ~unprinted_values.quantity.str.contains("[", regex=False) & (unprinted_values.computed != "")
    ],
    missing=snakemake.params.missing,
    seed=snakemake.params.seed,
    versions={"Python": platform.python_version()}
    | {name: version(name) for name in ("catmodels", "numpy", "scipy", "pandas", "matplotlib", "snakemake")},
)
with write_atomically(snakemake.output[0]) as temporary:
    temporary.write_text(page, encoding="utf-8")
