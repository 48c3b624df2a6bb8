PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test examples floors reference lint benchmarks notebooks install

demo: $(INSTALLED)
	$(BIN)/nextrow data synth --out data/stand-in.parquet
	$(BIN)/nextrow run data/stand-in.parquet --out models/demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Run the examples of each page in docs/.
examples: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 -m manual tests/test_docs.py

# A short test on the lowest versions that pyproject.toml allows. It needs micromamba.
floors: $(INSTALLED)
	.ci/floors

reference: $(INSTALLED)
	$(BIN)/python docs/make_reference.py > docs/reference.md
	$(BIN)/ruff format docs/reference.md

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The speed benchmarks. ALL=1 adds those of accuracy and memory, which take hours.
benchmarks: $(INSTALLED)
	$(BIN)/python benchmarks/run_all.py $(if $(ALL),--all)

# Refresh the notebooks' outputs. With NEXTROW_SMALL=1 they are only checked, at a small size.
notebooks: $(INSTALLED)
	$(BIN)/jupyter nbconvert --execute --to notebook --log-level WARN \
		--ExecutePreprocessor.record_timing=False --CoalesceStreamsPreprocessor.enabled=True \
		$(if $(NEXTROW_SMALL),--output-dir models/small/notebooks,--inplace) notebooks/*.ipynb

install: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@
