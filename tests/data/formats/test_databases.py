"""Queries and database files, against real SQLite, DuckDB and PostgreSQL."""

import csv
import gc
import glob
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import psycopg
import pytest
from support import close, command, dataset

import leastwise as lw
from leastwise.data import replay
from leastwise.data.formats import databases

CARS = dataset("mtcars")
FORMULA = "mpg ~ wt + C(cyl)"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(databases, "_FEWEST_ROWS", 5)
    monkeypatch.setattr(databases, "_CELLS", 1)
    monkeypatch.setattr(replay, "_IN_MEMORY", 1)


@pytest.fixture(scope="module")
def postgres():
    """The folder of the socket of a server of our own. PostgreSQL refuses to run as root."""
    found = [*glob.glob("/usr/lib/postgresql/*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not found:
        pytest.skip("PostgreSQL's server is not installed")
    user = "nobody" if os.getuid() == 0 else None

    def run(program, *arguments):
        command = [Path(found[0]).with_name(program), "-D", f"{folder}/data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        run("initdb", "--no-sync", "--username=tester", "--auth=trust", "--encoding=utf8", "--no-locale")
        run("pg_ctl", "start", "-l", "log", "-o", f"-k {folder} -c listen_addresses='' -c fsync=off")
        try:
            yield folder
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def connect_to(folder, **options):
    return psycopg.connect(host=folder, user="tester", dbname="postgres", password="hunter2", **options)


def with_cars(connection, kind="temporary table", name="cars"):
    with open(CARS) as file:
        rows = ", ".join("({mpg}, {wt}, {cyl}, {am}, {hp})".format(**row) for row in csv.DictReader(file))
    connection.execute(f"create {kind} {name} (mpg numeric(5, 1), wt float8, cyl int, am int, hp int)")
    connection.execute(f"insert into {name} values {rows}")
    return connection


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def connection(request):
    """The cars are in a temporary table, and are not committed."""
    if request.param == "postgres":
        opened = connect_to(request.getfixturevalue("postgres"))
    else:
        opened = {"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(":memory:")
    with closing(opened):
        yield with_cars(opened)


@pytest.fixture
def sqlite():
    with closing(sqlite3.connect(":memory:")) as opened:
        yield with_cars(opened)


def test_a_query_gives_the_fit_of_the_file(connection):
    mark = "%s" if isinstance(connection, psycopg.Connection) else "?"
    fit = lw.fit(FORMULA, lw.Query(connection, f"select * from cars where hp > {mark};", [70]), errors="hc3")
    expected = lw.fit(FORMULA, CARS, subset="hp > 70", errors="hc3")
    close([fit.coef, fit.std_error], [expected.coef, expected.std_error])
    new = lw.Query(connection, "select * from cars order by wt, cyl")
    close(np.sort(fit.predict(new)), np.sort(expected.predict(CARS)))
    close(fit.score(new).rmse, expected.score(CARS).rmse)


def test_later_passes_see_the_rows_of_a_random_query(connection):
    fit = lw.fit("mpg ~ wt", lw.Query(connection, "select * from cars order by random() limit 20"), errors="hc3")
    connection.close()
    close(np.sum(fit.residuals**2), fit.rss)
    assert fit.with_errors("cluster", cluster="cyl").n == 20  # a column that the fit did not read


def test_nulls_decimals_dates_and_booleans(connection):
    is_sqlite = isinstance(connection, sqlite3.Connection)
    day = "date('2024-01-01', hp || ' days')" if is_sqlite else "date '2024-01-01' + hp"
    sql = f"""select mpg, {day} as day, am = 1 as manual, case when wt > 2.7 then wt end as late,
        case when wt > 2.7 then case when cyl = 8 then 'big' else 'small' end end as size from cars order by wt"""
    fit = lw.fit("mpg ~ day + manual + late + size", lw.Query(connection, sql))
    expected = lw.fit("mpg ~ hp + am + wt + I(cyl != 8)", CARS, subset="wt > 2.7")
    close(fit.coef[1:], expected.coef[1:], rtol=1e-7)
    assert fit.n_dropped == 32 - expected.n > 5


def test_dates_that_start_after_a_batch_of_nulls(connection):
    day = (
        "date('2024-01-01', hp || ' days')" if isinstance(connection, sqlite3.Connection) else "date '2024-01-01' + hp"
    )
    late = lw.Query(connection, f"select mpg, case when wt > 2.7 then {day} end as day from cars order by wt")
    close(lw.fit("mpg ~ day", late).coef[1], lw.fit("mpg ~ hp", CARS, subset="wt > 2.7").coef[1])


def test_faults_of_a_query_are_named(connection):
    twice = lw.Query(connection, "select mpg, wt, hp, cyl as hp from cars")
    assert lw.fit("mpg ~ wt", twice).n == 32
    with pytest.raises(lw.DataError, match="More than one column of the query is named 'hp'"):
        lw.fit("mpg ~ hp", twice)
    empty = lw.Query(connection, "select * from cars where hp < 0")
    assert len(lw.fit(FORMULA, CARS).predict(empty)) == 0
    with pytest.raises(lw.DataError, match="no rows in the query"):
        lw.fit(FORMULA, empty)
    with pytest.raises(lw.DataError, match=r"(?s)The query failed: .*trucks"):
        lw.fit(FORMULA, lw.Query(connection, "select * from trucks"))


def test_the_transaction_is_left_open(connection):
    connection.commit()
    if isinstance(connection, duckdb.DuckDBPyConnection):
        connection.begin()
    connection.execute("delete from cars where am = 1")
    count = "select count(*) from cars"
    assert lw.fit(FORMULA, lw.Query(connection, "select * from cars")).n == 19
    assert connection.execute(count).fetchone() == (19,)
    connection.rollback()
    assert connection.execute(count).fetchone() == (32,)


CALLS = {
    "checks": lambda data: lw.fit(FORMULA, data, errors="hc3").check(),
    "glm": lambda data: lw.fit("am ~ wt", data, family="binomial", cluster="cyl").slopes(),
    "absorbed": lambda data: lw.fit("mpg ~ wt | cyl", data),
    "mixed": lambda data: lw.fit("mpg ~ wt + (1 | cyl)", data),
    "weights": lambda data: lw.fit("mpg ~ wt", data, weights=np.arange(1, 33)),
    "groups": lambda data: lw.fit_many("mpg ~ wt", data, by="cyl", errors="hc3"),
    "quantile groups": lambda data: lw.fit_many("mpg ~ wt", data, by="am", loss=lw.Quantile(0.4)),
    "rolling": lambda data: lw.rolling("mpg ~ wt", data, window=20),
    "path": lambda data: lw.path("mpg ~ wt + hp", data, cv=3).best(),
    "select": lambda data: lw.select("mpg ~ wt + hp + am", data).best(),
    "degree": lambda data: lw.choose_degree("mpg ~ wt", data, "wt", cv=3, max_degree=2).best(),
    "classify": lambda data: lw.classify("am ~ wt", data, train_fraction=0.5),
    "intervals": lambda data: lw.fit(FORMULA, CARS).predict_interval(data),
    "data=": lambda data: pickle.loads(pickle.dumps(lw.fit(FORMULA, CARS))).check(data=data),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_runs_its_query_once(sqlite, name):
    statements = []
    sqlite.set_trace_callback(statements.append)
    found = CALLS[name](lw.Query(sqlite, "select * from cars")).to_frame("pandas").select_dtypes("number")
    close(found, CALLS[name](CARS).to_frame("pandas").select_dtypes("number"), rtol=1e-6)
    assert statements == ["select * from cars"]


@pytest.mark.slow
def test_a_report_runs_the_query_in_data_once(sqlite, tmp_path):
    statements = []
    sqlite.set_trace_callback(statements.append)
    lw.fit(FORMULA, CARS).report(tmp_path / "report.html", data=lw.Query(sqlite, "select * from cars"))
    assert len(statements) == 1


def test_each_call_sees_the_table_as_it_is_then(sqlite):
    query = lw.Query(sqlite, "select * from cars")
    before = lw.fit(FORMULA, query)
    sqlite.execute("delete from cars where am = 1")
    assert (len(before.residuals), lw.fit(FORMULA, query).n) == (32, 19)


def test_a_column_of_sqlite_may_mix_types(sqlite):
    sqlite.execute("create table mixed as select mpg, iif(rowid % 9, wt, cast(wt as text)) as wt from cars")
    query = lw.Query(sqlite, "select * from mixed")
    close(lw.fit("mpg ~ wt", query).coef, lw.fit("mpg ~ wt", CARS).coef)
    sqlite.execute("update mixed set wt = 'heavy' where rowid = 23")
    with pytest.raises(lw.DataError, match=r"'heavy' in row 23 of the query. Correct it, or make it missing"):
        lw.fit("mpg ~ wt", query)


def test_rows_may_come_as_dicts(sqlite):
    sqlite.row_factory = lambda cursor, row: {column[0]: cell for column, cell in zip(cursor.description, row)}
    close(lw.fit(FORMULA, lw.Query(sqlite, "select * from cars")).coef, lw.fit(FORMULA, CARS).coef)


def test_a_column_of_lists_is_a_fault_only_if_it_is_used():
    query = lw.Query(with_cars(duckdb.connect()), "select *, [hp, am] as pair from cars")
    assert lw.fit(FORMULA, query).n == 32
    with pytest.raises(lw.DataError, match="'pair' has type list"):
        lw.fit("mpg ~ pair", query)


def test_a_connection_string_is_refused_and_not_repeated():
    with pytest.raises(lw.OptionError, match="open DB-API connection") as refusal:
        lw.Query("password=hunter2", "select 1")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc")
def test_the_spool_has_no_name_and_goes_with_the_fit(sqlite, tmp_path, monkeypatch):
    def spools():
        gc.collect()
        return [link for link in glob.glob("/proc/self/fd/*") if str(tmp_path) in os.path.realpath(link)]

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fit = lw.fit(FORMULA, lw.Query(sqlite, "select * from cars"))
    assert (len(spools()), os.listdir(tmp_path)) == (1, [])
    del fit
    assert not spools()


@pytest.mark.slow
@pytest.mark.parametrize("autocommit", [False, True])
def test_postgres_keeps_the_result_on_the_server_and_no_secret_is_saved(postgres, tmp_path, autocommit):
    cursors = "select count(*) from pg_cursors where name like 'leastwise%'"
    with connect_to(postgres, autocommit=autocommit) as connection:
        query = lw.Query(with_cars(connection), f"select mpg, wt * ({cursors}) as wt, array[hp] as list from cars")
        if not autocommit:  # a cursor that is held is filled before it is listed
            close(lw.fit("mpg ~ wt", query).coef, lw.fit("mpg ~ wt", CARS).coef)
        fit = lw.fit(FORMULA, query := lw.Query(connection, "select *, array[hp] as list from cars"))
        assert connection.execute(cursors).fetchone() == (0,)
    fit.save(tmp_path / "model.json")
    fit.report(tmp_path / "report.html")
    written = repr(query) + str(fit.to_dict()) + "".join(path.read_text() for path in tmp_path.iterdir())
    assert "hunter2" not in written and postgres not in written


@pytest.fixture(params=["sqlite", "duckdb"])
def database(request, tmp_path):
    """A file with a name that would be special in a URI, and a function that adds a table of cars to it."""
    path = tmp_path / f"a #1 %20.{request.param}"

    def add(name):
        with closing({"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(path)) as connection:
            with_cars(connection, "table", name).commit()

    add("cars")
    return path, add


def test_a_file_with_one_table_needs_no_name_and_is_not_written(database):
    path, add = database
    before = path.read_bytes()
    fit = lw.fit(FORMULA, path)
    close(fit.coef, lw.fit(FORMULA, CARS).coef)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])
    add("more")
    assert len(fit.residuals) == 32


def test_the_name_of_a_table_is_a_name(database):
    path, add = database
    add('"a ""b""; c"')
    assert lw.fit(FORMULA, lw.File(path, table='a "b"; c')).n == lw.fit(FORMULA, lw.File(path, table="CARS")).n == 32
    with pytest.raises(lw.DataError, match=r"""has the tables 'a "b"; c' and 'cars'. Choose one"""):
        lw.fit(FORMULA, path)
    assert command("fit", path, FORMULA, "--table", "cars").stdout.strip() == str(lw.fit(FORMULA, CARS))
    with pytest.raises(lw.DataError, match="There is no table 'cars where am = 1'"):
        lw.fit(FORMULA, lw.File(path, table="cars where am = 1"))


def test_a_database_under_another_name_says_how_to_read_it(database):
    path, _ = database
    kind = path.suffix[1:]
    renamed = path.rename(path.with_suffix(".db" if kind == "duckdb" else ".dat"))
    with pytest.raises(lw.DataError, match=f"format='{kind}'"):
        lw.fit(FORMULA, renamed)
    assert lw.fit(FORMULA, lw.File(renamed, format=kind)).n == 32


def test_a_table_is_refused_for_other_files():
    with pytest.raises(lw.OptionError, match="table= cannot be used with"):
        lw.fit(FORMULA, lw.File(CARS, table="cars"))


def test_a_connection_in_place_of_data_is_pointed_to_query():
    with closing(sqlite3.connect(":memory:")) as connection, pytest.raises(lw.DataError, match=r"lw\.Query"):
        lw.fit("y ~ x", connection)
