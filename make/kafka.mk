.PHONY: test-kafka

target/kafka/fetched target/debezium/fetched: target/%/fetched: tests/%/pom.xml
	mvn --batch-mode --quiet --file $< org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DoutputDirectory=$(abspath $(@D))
	touch $@

# Needs JDK 17 and Maven. The tests start and stop their own brokers on loopback.
test-kafka: build target/kafka/fetched target/debezium/fetched target/servers/installed target/service-tools/installed
	$(PYTEST) tests/services/test_kafka_*.py
	cargo test $(CARGO_FLAGS) --test end-to-end --test binary -- --ignored --test-threads=1 kafka::
