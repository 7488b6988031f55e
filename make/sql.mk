SQL_TOOLS := target/sql-tools
# As in `make test-sql QUERIES=20000`.
QUERIES ?= 600
HISTORIES ?= 300

.PHONY: test-sql lint-sql

test-sql: build $(SQL_TOOLS)/installed
	$(SQL_TOOLS)/bin/python -B tests/sql/compare.py $(HOST) --queries $(QUERIES)
	$(SQL_TOOLS)/bin/python -B tests/sql/histories.py $(HOST) --histories $(HISTORIES)
	$(SQL_TOOLS)/bin/python -B tests/sql/tpch.py $(HOST)

lint-sql: $(SQL_TOOLS)/installed
	$(SQL_TOOLS)/bin/ruff check --no-cache --line-length 120 tests/sql
	$(SQL_TOOLS)/bin/ruff format --no-cache --line-length 120 --check tests/sql

$(SQL_TOOLS)/installed: tests/sql/requirements.txt
	python3 -m venv $(SQL_TOOLS)
	$(SQL_TOOLS)/bin/pip install --quiet --requirement $<
	touch $@
