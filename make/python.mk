PYTHON_TOOLS := target/python-tools

.PHONY: test-python lint-python

# The wheel is tested as it is installed, with no Rust on PATH.
test-python: $(PYTHON_TOOLS)/has-wheel
	PATH=$(abspath $(PYTHON_TOOLS))/bin $(PYTHON_TOOLS)/bin/python -B -m pytest -q -p no:cacheprovider python/tests

lint-python: $(PYTHON_TOOLS)/has-wheel
	$(PYTHON_TOOLS)/bin/ruff check --no-cache python
	$(PYTHON_TOOLS)/bin/ruff format --no-cache --check python
	cd python && ../$(PYTHON_TOOLS)/bin/mypy --strict --cache-dir ../$(PYTHON_TOOLS)/mypy millrace hatch_build.py

$(PYTHON_TOOLS)/has-wheel: dist $(PYTHON_TOOLS)/installed
	$(PYTHON_TOOLS)/bin/pip uninstall --quiet --yes millrace 2> /dev/null
	$(PYTHON_TOOLS)/bin/pip install --quiet $(DIST)/millrace-*.whl
	touch $@

$(PYTHON_TOOLS)/installed: python/requirements.txt
	python3 -m venv $(PYTHON_TOOLS)
	$(PYTHON_TOOLS)/bin/pip install --quiet --requirement $<
	touch $@
