SERVICE_TOOLS := target/service-tools
PYTEST := $(SERVICE_TOOLS)/bin/python -B -m pytest -q -p no:cacheprovider

.PHONY: test-outputs test-fleet lint-services

test-outputs: build target/servers/installed $(SERVICE_TOOLS)/installed
	@PATH="$$PATH:/usr/sbin" scripts/need pgbouncer pgbouncer
	@scripts/need docker-registry docker-registry
	$(PYTEST) tests/services --ignore-glob '*/test_kafka_*' --ignore-glob '*/test_fleet*'

test-fleet: build target/servers/installed $(SERVICE_TOOLS)/installed
	$(PYTEST) tests/services/test_fleet*.py

lint-services: $(SERVICE_TOOLS)/installed
	$(SERVICE_TOOLS)/bin/ruff check --no-cache --line-length 120 tests/services
	$(SERVICE_TOOLS)/bin/ruff format --no-cache --line-length 120 --check tests/services

target/servers/installed:
	@command -v micromamba > /dev/null || { echo "error: these servers come from conda-forge; install micromamba" >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --override-channels --channel conda-forge postgresql minio-server oras
	touch $@

$(SERVICE_TOOLS)/installed: tests/services/requirements.txt
	python3 -m venv $(SERVICE_TOOLS)
	$(SERVICE_TOOLS)/bin/pip install --quiet --requirement $<
	touch $@
