VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test install lint lock

demo: $(INSTALLED)
	$(BIN)/python -m hico_eval.demo demo
	test -f demo/s3dg.onnx || $(BIN)/hico-export random:s3dg -o demo/s3dg.onnx
	$(BIN)/hico-extract --model demo/s3dg.onnx --videos demo/videos --clips 4 -o demo/features.h5
	$(BIN)/hico-eval retrieval --feats demo/features.h5 --train demo/train.txt --test demo/test.txt
	@echo "The model is untrained and the videos are drawn, so these scores only show that everything works."

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal

install: $(INSTALLED)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock:
	uv pip compile pyproject.toml --extra train --extra hub --extra decord --extra dev --universal --python-version $(VERSION) --upgrade \
		--no-header --no-annotate --quiet -o requirements.lock

$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[train,hub,decord,dev]'
	touch $@
