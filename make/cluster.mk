.PHONY: demo-cluster test-netns

demo-cluster: build
	@scripts/demo-cluster $(HOST)

test-netns: build
	@scripts/need ip iproute2
	tests/netns/run $(HOST)
