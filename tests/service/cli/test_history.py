import polars as pl

from livegraft import Client


def test_a_mistake_is_listed_forgotten_corrected_and_saved(livegraft, server, name, tmp_path):
    model = Client(server.url).create(name, target="y", time="t")
    rows = [{"t": n, "x": n % 5, "leak": n, "y": 2.0 * (n % 5)} for n in range(90)]
    assert model.learn(rows, chunk_rows=30)["batches"] == [1, 2, 3]
    pl.DataFrame([rows[0] | {"y": 7.0}]).write_csv(tmp_path / "right.csv")

    def run(*arguments):
        return livegraft(*arguments, "--url", server.url).out

    assert "30 rows, 30 to 59" in run("batches", name, "--after", 1, "--limit", 1)
    assert "Forgot 30 rows" in run("forget", name, "--batch", 2)
    assert "replaced 1" in run("learn", name, tmp_path / "right.csv", "--on-conflict", "replace")
    run("configure", name, "--ignore", "leak", "--freeze")
    run("rows", name, tmp_path / "rows.parquet", "--to", 1)
    assert pl.read_parquet(tmp_path / "rows.parquet").rows() == [(0, 0, 7), (1, 1, 2)]
    assert model.forget(start=80)["forgotten"] == 10
    assert [model.status()[key] for key in ("rows_kept", "frozen", "relearning")] == [50, True, None]
