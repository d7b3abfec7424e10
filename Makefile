PYTHON ?= python3
KAFKA_PORT ?= 9092
BIN := .venv/bin
INSTALLED := .venv/.installed
PEERS := .venv/peers
BENCHMARKS := candidates growth interfaces links paper pipeline resolving routes scale service soak stream

.PHONY: install demo test debezium lint client kafka bench $(BENCHMARKS)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable . --group dev
	touch $@

# Quix Streams pins its own Kafka client, so the peers get an environment apart.
$(PEERS)/.installed: pyproject.toml | $(INSTALLED)
	$(PYTHON) -m venv $(PEERS)
	$(BIN)/python -m pip --python $(PEERS) install --quiet --group worker
	$(BIN)/python -m pip --python $(PEERS) install --quiet --group peers
	touch $@

demo: $(INSTALLED)
	@$(BIN)/snapstream demo

# The tests often wait for other processes, so three run at once. More threads in each would only spin.
# They start hundreds of processes, and each would compile the source if told not to write bytecode.
test: $(INSTALLED)
	@$(BIN)/python -m compileall -q snapstream trainer
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

# Slow, and needs PostgreSQL, so it is not part of `test`.
debezium: $(INSTALLED)
	$(BIN)/pytest tests/follow/with_debezium.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

client: $(INSTALLED)
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist ./client

kafka: $(INSTALLED)
	@KAFKA_PORT=$(KAFKA_PORT) exec $(BIN)/python -m snapstream.brokers.apache

bench resolving: $(PEERS)/.installed

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.throughput $(ARGS)

$(BENCHMARKS): $(INSTALLED)
	$(BIN)/python -m benchmarks.$@ $(ARGS)
