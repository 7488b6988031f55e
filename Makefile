HOST := target/release/host

.PHONY: build demo test lint wasm-target

build: wasm-target
	cargo build --release --locked

wasm-target:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2

demo: build
	$(HOST) run --plugin generator --set generator.every=100ms --set generator.hold=4s --set generator.duration=12s \
		--window sliding:3s/1s --lag 100ms --agg sum:n --format line

# Tests and lints share the release profile with `build`, since a second one would compile wasmtime and OpenSSL again.
test: wasm-target
	cargo test --release --locked

lint: wasm-target
	cargo fmt --check
	cargo clippy --release --locked --all-targets -- --deny warnings
	cargo clippy --release --locked --target wasm32-wasip2 --workspace \
		--exclude host --exclude millrace-tests --exclude millrace-bench -- --deny warnings

include make/*.mk
