PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# Without compiled modules, each process that a test starts is several times slower.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: chromium embeddings install pgbouncer postgres server test walk lint format demo bench trials agentdojo agentdojo-live constraints preact

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

install: $(BIN)/uv
	@$(INSTALL) --editable . --requirements pyproject.toml --all-extras --group dev

# Without it the Postgres tests are skipped, or fail under CI.
postgres: $(BIN)/uv
	-@bash .ci/postgres

# Without it the tests behind a pooler are skipped, or fail under CI.
pgbouncer: $(BIN)/uv
	-@bash .ci/pgbouncer

# Without it the tests in a browser are skipped, or fail under CI.
chromium: $(BIN)/uv
	-@bash .ci/chromium
	-@bash .ci/playwright-mcp

# A run waits only so long for a download, and then ranks by words. No test should depend on that.
embeddings: install
	@$(BIN)/python -c "from surestep.models import embeddings as e; \
		e.Embedder(e.ENGLISH_MODEL).load(), e.Embedder(e.MULTILINGUAL_MODEL).load()"

# The deployment's own Python, Postgres and Redis. Without them its tests are skipped, or fail under CI.
build/server/bin/redis-server:
	bash .ci/server build/server

server: $(BIN)/uv pgbouncer build/server/bin/redis-server
	@$(BIN)/uv pip install --quiet --python build/server/bin/python --constraint constraints.txt \
		--editable ".[assistant,server]"

# Three workers keep two cores busy, since many tests wait on other processes.
test: install postgres pgbouncer chromium embeddings
	PATH="$(CURDIR)/.venv/node/bin:$$PATH" $(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

# The console, on each host, site, size and theme. It takes too long to be part of `make test`.
walk: install postgres chromium server
	$(BIN)/pytest -n 2 --dist loadscope tests/walk $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: install
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet

demo: $(BIN)/uv
	@$(INSTALL) --editable ".[local]"
	@$(BIN)/python examples/refund_desk/demo.py

# The peers get an environment of their own, with Surestep beside them.
bench: $(BIN)/uv
	@$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python build/peers
	@$(BIN)/uv pip install --quiet --python build/peers --constraint constraints.txt \
		--editable ".[local]" --requirements benchmarks/peers/requirements.txt
	@PYTHONPATH=benchmarks:tests build/peers/bin/python -m peers $(ARGS)

# So do the peers of the crash and race trials.
trials: $(BIN)/uv
	@$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python build/trials
	@$(BIN)/uv pip install --quiet --python build/trials --constraint constraints.txt \
		--editable ".[langchain,postgres]" --requirements benchmarks/trials/requirements.txt
	build/trials/bin/python benchmarks/crashes.py --subject langchain ctrlrun dbos $(ARGS)
	build/trials/bin/python benchmarks/races.py --subject langchain ctrlrun dbos $(ARGS)

# AgentDojo gets an environment of its own. It goes in first, since providers' SDKs that it
# imports and never calls want older versions than ours.
build/agentdojo/ready: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) agentdojo==0.1.35
	@touch $@

agentdojo: build/agentdojo/ready
	@$(BIN)/uv pip install --quiet --python $(<D) --constraint constraints.txt --editable .
	$(<D)/bin/python benchmarks/agentdojo_suites.py $(ARGS)

agentdojo-live: build/agentdojo/ready
	@$(BIN)/uv pip install --quiet --python $(<D) --constraint constraints.txt --editable ".[local]"
	$(<D)/bin/python benchmarks/agentdojo_live.py $(ARGS)

# Pins what pyproject.toml names, keeping the versions already pinned.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --no-header --no-annotate --output-file constraints.txt

# The console's view library, as npm has it. A browser needs the path in its one import.
PREACT := 11.3.0
VENDOR := server/console/static/vendor
preact:
	mkdir -p build/preact
	cd build/preact && tar xzf "$$(npm pack --silent preact@$(PREACT))" --strip-components 1
	cp build/preact/LICENSE $(VENDOR)/LICENSE
	for file in dist/preact hooks/dist/hooks; do \
		{ echo "/*! Preact $(PREACT), MIT licence: see LICENSE. Fetched by make preact. */"; \
		sed -e 's|from"preact"|from"./preact.js"|' -e '/sourceMappingURL/d' build/preact/$$file.mjs; \
		} > $(VENDOR)/$${file##*/}.js; \
	done
