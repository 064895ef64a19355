VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALLED := .venv/.installed
DEMO_EXTRACT := $(BIN)/hico-extract --videos demo/videos --clips 3
DEMO_STORES := --feats demo/untrained.h5 $$(find demo -name resnet18.h5) --train demo/train.txt --test demo/test.txt

.PHONY: demo test install lint lock

demo: $(INSTALLED)
	$(BIN)/python -m hico_eval.demo demo
	test -f demo/untrained.onnx || $(BIN)/hico-export random:s3dg -o demo/untrained.onnx
	$(DEMO_EXTRACT) --model demo/untrained.onnx -o demo/untrained.h5
	$(DEMO_EXTRACT) --model timm:resnet18.a1_in1k -o demo/resnet18.h5 || echo "Going on with the untrained model alone."
	$(BIN)/hico-eval retrieval $(DEMO_STORES)
	$(BIN)/hico-eval report $(DEMO_STORES) --videos demo/videos -o demo/report.html
	@echo "Open demo/report.html. The first model is untrained, and the videos are drawn. Try yours: $(BIN)/hico-extract --help"

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal

install: $(INSTALLED)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock:
	uv pip compile pyproject.toml --extra train --extra hub --extra serve --extra ray --extra s3 --extra decord --extra dev --universal --python-version $(VERSION) --upgrade \
		--no-header --no-annotate --quiet -o requirements.lock

$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[train,hub,serve,ray,s3,decord,dev]'
	touch $@
