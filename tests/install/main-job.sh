# shellcheck shell=bash

# Runs the main job with the `host` on PATH. The number 5 every second for 20 s gives 50 in each 10 s of a window.
check_main_job() {
    host run --plugin generator --set generator.number=5 --set generator.duration=20s --set generator.splits=1 \
        --set generator.start=2024-01-01T00:00:00Z --set generator.pace=fast \
        --window sliding:30s/10s --lag 1s --agg sum:n --format line --output out/
    diff <(sort out/*) - << 'ROWS'
00:00:10.000     5   50
00:00:20.000     5  100
00:00:30.000     5  100
00:00:40.000     5   50
ROWS
}
