"""Arrow's files and streams, as pyarrow writes and reads them."""

import random
from pathlib import Path

import pyarrow as pa
import pytest
from every_type import TABLE
from pyarrow import ipc
from support import rounds, wait_until

WRITERS = {"arrow": ipc.new_file, "arrows": ipc.new_stream}


def write(path, table, compression=None):
    with WRITERS[path.suffix[1:]](path, table.schema, options=ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=1000)


def printed(process):
    return ipc.open_stream(Path(process.ok().streams[0].name).read_bytes()).read_all()


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("ending", WRITERS)
def test_every_type_and_value_is_copied(folder, ending, compression):
    table = TABLE.take([row * row % 7 % 3 for row in range(5000)])
    write(folder / f"in.{ending}", table, compression)
    folder.host(f"run --input in.{ending} --output out.arrow").ok()
    assert ipc.open_file(folder / "out.arrow").read_all().equals(table)
    assert printed(folder.host(f"run --input in.{ending} --format arrow")).equals(table)


def test_other_layouts_of_a_type_read_as_the_plain_one(folder):
    words = ["a", None, "longer than the twelve bytes of a view"]
    layouts = {
        "large": pa.array(words, pa.large_string()),
        "views": pa.array(words, pa.string_view()),
        "coded": pa.array(words).dictionary_encode(),
    }
    write(folder / "in.arrow", pa.table(layouts | {"small": pa.array([1, 2, 255], pa.uint8())}))
    expected = dict.fromkeys(layouts, words) | {"small": [1, 2, 255]}
    assert printed(folder.host("run --input in.arrow --format arrow")).to_pydict() == expected


def test_a_query_with_no_rows_still_has_its_types(folder):
    write(folder / "in.arrow", TABLE)
    rows = printed(folder.host("sql --format arrow \"SELECT whole, code FROM 'in.arrow' WHERE whole = 1\""))
    assert rows.equals(TABLE.select(["whole", "code"]).slice(0, 0))


def test_an_output_goes_on_from_a_checkpoint_after_a_kill(folder):
    def written():
        return sorted(
            v for path in (folder / "out").glob("[!.]*") for v in ipc.open_file(path).read_all()["v"].to_pylist()
        )

    job = "run --input in.csv --follow --time t --time-format unix --lag 0s --output out/{t:%F-%H}.arrow"
    folder.write("in.csv", "t,v\n0,0\n")
    for hour in range(3):
        # These wait in the checkpoint, for the next run to close their hour.
        folder.append("in.csv", f"{(hour + 1) * 3600 + 1},{hour + 1}\n{(hour + 1) * 3600 + 2},{hour + 1}\n")
        run = folder.host(f"{job} --checkpoint saved --checkpoint-every 50ms")
        wait_until("the hour's file", lambda hour=hour, run=run: not run.is_running() or hour in written())
        assert run.is_running(), run.stderr
        run.kill()
    assert written() == [0, 1, 1, 2, 2]


@pytest.mark.parametrize("ending", WRITERS)
def test_a_file_that_is_cut_short_is_refused(folder, ending):
    write(path := folder / f"in.{ending}", TABLE)
    whole = path.read_bytes()
    for length in [3, 40, len(whole) // 2, len(whole) - 20]:
        path.write_bytes(whole[:length])
        job = folder.host(f"run --input {path.name} --format json")
        assert job.child.wait() in (1, 2), length
        job.says(path.name)


@pytest.mark.parametrize("seed", range(rounds(2)))
def test_damage_never_crashes_the_host(folder, seed):
    chance = random.Random(seed)
    write(path := folder / f"in.{chance.choice(list(WRITERS))}", TABLE, chance.choice([None, "lz4", "zstd"]))
    whole = path.read_bytes()
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.choice([0, 0x7F, 0x80, 0xFF, chance.randrange(256)])
        path.write_bytes(damaged)
        job = folder.host(f"run --input {path.name} --format json")
        assert job.child.wait(60) in (0, 1, 2) and "panicked" not in job.stderr, job.stderr


def test_a_small_file_that_stands_for_a_terabyte_is_refused(folder):
    keys = pa.array([0] * 1_000_000, pa.int8())
    coded = pa.DictionaryArray.from_arrays(keys, pa.array(["a" * 1_000_000], pa.large_string()))
    write(folder / "in.arrow", pa.table({"texts": pa.ListArray.from_arrays([0, len(keys)], coded)}))
    folder.host("run --input in.arrow --format json").exits(1).says("over 1 GiB")
