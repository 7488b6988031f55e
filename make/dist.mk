DIST := target/dist
SCRIPT_TOOLS := target/script-tools

.PHONY: dist test-install lint-shell lint-scripts

dist: build
	scripts/dist $(HOST) $(DIST)

test-install: dist
	tests/install/archive $(DIST)/millrace-*.tar.gz
	tests/install/from-source

# A shell script is known by its name or by its first line.
lint-shell: $(if $(shell command -v shellcheck),,$(SCRIPT_TOOLS)/installed)
	{ git ls-files '*.sh'; git grep -InE '^#!.*[/ ](ba)?sh$$' | sed -n 's/:1:#!.*//p'; } | sort -u \
		| PATH="$$PATH:$(SCRIPT_TOOLS)/bin" xargs shellcheck --external-sources

lint-scripts: lint-shell $(SCRIPT_TOOLS)/installed
	$(SCRIPT_TOOLS)/bin/ruff check --no-cache --line-length 120 scripts
	$(SCRIPT_TOOLS)/bin/ruff format --no-cache --line-length 120 --check scripts
	$(SCRIPT_TOOLS)/bin/mypy --strict --cache-dir $(SCRIPT_TOOLS)/mypy scripts/*.py

$(SCRIPT_TOOLS)/installed: scripts/requirements.txt
	python3 -m venv $(SCRIPT_TOOLS)
	$(SCRIPT_TOOLS)/bin/pip install --quiet --requirement $<
	touch $@
