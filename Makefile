PYTHON ?= python3
BIN := .venv/bin
SNAKEMAKE := $(BIN)/snakemake
export PATH := $(CURDIR)/$(BIN):$(PATH)
EXTERNAL := $(if $(wildcard ../shared/external),--config external_data=../shared/external)
UNCHECKED := workflow package studies docs inference intervals comparison cross_validation recovery limits interruption

.PHONY: all test sanitize test-slurm lint beyond benchmarks calibration

all: .venv/ready
	$(SNAKEMAKE) all $(EXTERNAL)

test: .venv/ready
	$(SNAKEMAKE) core --quiet all
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The tests that stay in one process, on a checked copy of the core. Python itself frees little at exit.
sanitize: .venv/ready
	rm -rf build/checked && mkdir -p build/checked
	tar c --exclude '*.so' setup.py pyproject.toml README.md src | tar x -C build/checked
	cd build/checked && CATMODELS_SANITIZE=1 python setup.py --quiet build_ext --inplace
	PYTHONPATH=build/checked/src ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		pytest tests --capture=sys $(addprefix --ignore=tests/test_,$(UNCHECKED:=.py))

test-slurm: .venv/slurm
	tests/with_slurm.sh $(BIN)/pytest tests/test_studies.py -k slurm

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow/rules src/catmodels/studies/Snakefile
	$(BIN)/cython-lint src/catmodels/_core/*.pyx src/catmodels/_core/*.pxi

beyond: .venv/ready
	$(SNAKEMAKE) beyond $(EXTERNAL)

benchmarks: .venv/benchmarks
	$(SNAKEMAKE) benchmarks

calibration: .venv/ready
	$(BIN)/python -m calibration

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[workflow,test]'
	touch $@

.venv/lint .venv/benchmarks .venv/slurm: .venv/%: .venv/ready
	$(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --requirement $@.txt
	touch $@
