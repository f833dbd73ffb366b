# Every random start, sample and trial order in the workflow derives from this seed.
seed: 0
# Public data sets that the project may not redistribute; see docs/reproduction.md.
external_data: data/external
