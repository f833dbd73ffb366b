cores: all
rerun-incomplete: true
# The Snakefile takes a lock of its own.
nolock: true
