"""State on disk, with checkpoints in MinIO."""

import random
import signal

from support import wait_until

ROWS, KEYS = 300_000, 100_000


def test_runs_are_uploaded_once_and_another_machine_resumes_from_them(folder, bucket):
    chance = random.Random(0)
    keys = [f"customer-{chance.randrange(KEYS):024d}" for _ in range(ROWS)]
    folder.write("in.csv", "k\n" + "".join(f"{key}\n" for key in keys[: ROWS // 2]))
    saving = f"--checkpoint {bucket}/saved --checkpoint-every 50ms"
    job = f"run --input in.csv --follow --dedup k --output out.csv --max-state 2MiB {saving}"

    def await_saved(records):
        inspect = f"inspect {bucket}/saved"
        wait_until("a checkpoint", lambda: bucket.keys("saved/published"))
        wait_until("the records", lambda: f"{records:,} records read" in folder.host(inspect).ok().stdout)

    running = folder.host(job)
    await_saved(ROWS // 2)

    def keeps_its_runs():
        before, number = bucket.keys("saved/state-"), int(bucket.get("saved/published"))
        wait_until("more checkpoints", lambda: int(bucket.get("saved/published")) > number + 2)
        return before and bucket.keys("saved/state-") == before

    wait_until("the merges to end", keeps_its_runs)
    running.signal(signal.SIGTERM).ok()

    folder.append("in.csv", "".join(f"{key}\n" for key in keys[ROWS // 2 :]))
    running = folder.host(job, XDG_CACHE_HOME=str(folder / "elsewhere"))
    await_saved(ROWS)
    running.kill()
    running = folder.host(job, XDG_CACHE_HOME=str(folder / "a third place")).wait_for("resuming")
    wait_until("the rows", lambda: len((folder / "out.csv").read_text().split()) > len(set(keys)))
    running.kill()
    assert (folder / "out.csv").read_text().split()[1:] == list(dict.fromkeys(keys))
