# BENCH holds arguments for the harness, as in `make bench BENCH="main where --runs 9"`.
BENCH ?=
# Every contender is kept to these two cores, where taskset exists.
BENCH_CORES ?= 0,1
BENCH_HOME := target/bench
RUN_BENCH = $(if $(shell command -v taskset),taskset -c $(BENCH_CORES)) target/release/millrace-bench

PEERS_PYTHON := $(BENCH_HOME)/python/bin
PEERS_MAVEN := mvn --quiet --batch-mode --file bench/peers/pom.xml -Dmaven.repo.local=$(BENCH_HOME)/maven

.PHONY: bench bench-harness bench-peers peers lint-peers

bench-harness: wasm-target
	cargo build $(CARGO_FLAGS) --package host --package millrace-bench

bench: bench-harness target/servers/installed
	$(RUN_BENCH) $(BENCH)

bench-peers: bench-harness peers target/kafka/fetched
	$(RUN_BENCH) --peers $(BENCH)

peers: $(BENCH_HOME)/jdk $(BENCH_HOME)/java-built $(BENCH_HOME)/python-installed

# The Java is compiled with -Xlint:all -Werror.
lint-peers: $(BENCH_HOME)/java-built $(BENCH_HOME)/python-installed
	$(PEERS_MAVEN) --projects jet,flink checkstyle:check
	$(PEERS_PYTHON)/ruff check --no-cache bench/peers
	$(PEERS_PYTHON)/ruff format --no-cache --check bench/peers
	$(PEERS_PYTHON)/mypy --strict --untyped-calls-exclude chdb --cache-dir $(BENCH_HOME)/mypy bench/peers/python

$(BENCH_HOME)/jdk:
	mkdir -p $(@D)
	bench/peers/find-jdk "$(abspath $@)"

$(BENCH_HOME)/java-built: $(shell find bench/peers -name '*.java' -o -name pom.xml)
	$(PEERS_MAVEN) compile dependency:build-classpath
	touch $@

$(BENCH_HOME)/python-installed: bench/peers/python/requirements.txt
	python3 -m venv $(BENCH_HOME)/python
	$(PEERS_PYTHON)/pip install --quiet --requirement $<
	touch $@
