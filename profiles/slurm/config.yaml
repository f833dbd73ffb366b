# One Slurm job for each shard of a study. To set a partition, an account or another limit, pass
# `--resource slurm_partition=NAME` to `catmodels study`, or edit a copy of this directory.
# Snakemake's --default-resources would replace the whole mapping below.
executor: slurm
jobs: 100
latency-wait: 60
default-resources:
  mem_mb: 2000
  runtime: 120
