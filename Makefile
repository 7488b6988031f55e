HOST := target/release/host

.PHONY: build demo test lint wasm-target

build: wasm-target
	cargo build --release --locked

wasm-target:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2

demo: build
	$(HOST) run --plugin generator --set generator.every=100ms --set generator.hold=4s --set generator.duration=12s \
		--window sliding:3s/1s --lag 100ms --agg sum:n --format line

test: wasm-target
	cargo test --locked

lint: wasm-target
	cargo fmt --check
	cargo clippy --locked --all-targets -- --deny warnings
	cargo clippy --locked --target wasm32-wasip2 --workspace \
		--exclude host --exclude millrace-tests --exclude millrace-bench -- --deny warnings

include make/*.mk
