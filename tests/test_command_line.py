import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from jaxregr._cli.main import main

ROWS = [(0.5, 2.25), (1.5, 4.0), (2.5, 6.5), (1200.5, 2402.0)]
LINE = np.polyfit(*zip(*ROWS, strict=True), 1)[::-1]
PLANETS = Path(__file__).parent.parent / "examples/planets.csv"


def table(header="x,y", row="{},{}", end="\n", decimal="."):
    return end.join([header, *(row.format(*(str(value).replace(".", decimal) for value in pair)) for pair in ROWS), ""])


@pytest.fixture
def run(capsys, tmp_path):
    def run(command, content, *options):
        (path := tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return main([command, str(path), *options]), *capsys.readouterr()

    return run


FILES = {
    "clean": table(),
    "tabs": table("x\ty", "{}\t{}"),
    "aligned": table("   x     y", "{:>8}  {:>8}"),
    "semicolons": table("x;y", "{};{}", decimal=","),
    "quoted decimal commas": table('"x","y"', '"{}","{}"', decimal=","),
    "thousands": table("x;y", "{};{}", decimal=",").replace("1200", "1.200").replace("2402", "2 402"),
    "bom and crlf": table(end="\r\n").encode("utf-8-sig"),
    "excel unicode text": table("x\ty", "{}\t{}", "\r\n").encode("utf-16"),
    "empty rows": "\n,\n" + table(end="\n\n") + ",\n",
    "title": "Run 7, second try\n\n" + table(),
    "metadata": "Samples,4\n" + table(),
    "comments": "# made by hand\n" + table().replace("1.5,", "# a remark, 3\n1.5,"),
    "commented header": table("# x y", "{} {}"),
    "units": table("x,y\ns,m"),
    "footnote": table() + "Source: the logbook\n",
    "case and spaces": table(" X , Y ", " {} , {} "),
    "row numbers and labels": table(",name,x,y", "7,Ann,{},{}"),
    "a label with a digit": table("name,x,y", "Ann,{},{}").replace("Ann", "67P", 1),
    "trailing delimiters": table("x,y,", "{},{},"),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(name, run):
    status, out, err = run("fit", FILES[name], "--target", "y", "--json")
    assert status == 0, err
    assert list(json.loads(out)["best"]["params"].values()) == pytest.approx(LINE)


def test_closing_lines_are_noted(run):
    status, _, err = run("fit", table() + "Points,4\n", "--target", "y")
    assert (status, err) == (0, "jaxregr: note: leaving out line 6: not part of the table\n")


def test_a_headerless_file_by_position(run):
    _, out, _ = run(
        "fit", table("", "{1} {0}"), "--target", "1", "--json", "--formula", "a + b*x", "--start", "a=1", "b=1"
    )
    assert list(json.loads(out)["best"]["params"].values()) == pytest.approx(LINE)


def test_a_workbook(tmp_path, capsys):
    book = openpyxl.Workbook()
    for row in [("Results",), (), ("x", "y"), *ROWS]:
        book.active.append(row)
    book.save(tmp_path / "data.xlsx")
    assert main(["fit", str(tmp_path / "data.xlsx"), "--target", "Y", "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["best"]["params"].values()) == pytest.approx(LINE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x;y\n1,234;2,500\n3,100;4,250\n", "line 2, x: '1,234' is ambiguous"),
        (table().replace("2.25", ""), "line 2, y: '' is a missing value"),
        (table().replace("2.25", "2.2S"), "line 2, y: '2.2S' is not a number"),
        (table().replace("6.5", "6.5,1"), "line 4 has 3 cells"),
        (table("x;y", "{};{}").replace("6.5", "6,5"), "decimal mark"),
        (table("name,x,y", "A,{},{}") + "Total,1205,2414.75\n", "line 6 is a summary"),
        (table("x,y", "{} kg,{}"), "'0.5 kg' is not a number"),
        (table("x,z"), "no column 'y': the columns are 'x', 'z'"),
        (table("y,y"), "both called"),
        ("", "no rows"),
        (bytes(range(256)) * 4, "data.csv"),
    ],
    ids=range(11),
)
def test_errors_are_one_line_that_names_the_cause(content, cause, run):
    status, out, err = run("fit", content, "--target", "y")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err


def test_ambiguity_and_gaps_can_be_settled_by_options(run):
    _, out, _ = run(
        "fit", "x;y\n1,000;2,500\n3,000;4,500\n5,000;\n", "--target", "y", "--decimal", ",", "--dropna", "--json"
    )
    assert list(json.loads(out)["best"]["params"].values()) == pytest.approx([1.5, 1])


def test_one_series_to_a_row_needs_a_flag_that_the_error_names(run):
    series = "Plate 1\nx,0.5,1.5,2.5,1200.5\ny,2.25,4,6.5,2402\n"
    status, _, err = run("fit", series, "--target", "y")
    assert status == 1
    assert "one series to a row, give --transpose" in err
    _, out, _ = run("fit", series, "--target", "y", "--transpose", "--json")
    assert list(json.loads(out)["best"]["params"].values()) == pytest.approx(LINE)


def test_a_workbook_column_of_uncalculated_formulas_is_an_error_unless_it_is_unused(tmp_path, capsys):
    book = openpyxl.Workbook()
    for row in [("x", "square", "y"), *((x, f"={x}^2", y) for x, y in ROWS)]:
        book.active.append(row)
    book.save(path := str(tmp_path / "data.xlsx"))
    assert main(["fit", path, "--target", "y", "--dropna"]) == 1
    assert "square: a formula has no stored value" in capsys.readouterr().err
    assert main(["fit", path, "--target", "y", "--inputs", "x"]) == 0


def test_search_save_show_plot_and_predict(tmp_path, capsys):
    saved, picture = str(tmp_path / "orbits.json"), tmp_path / "orbits.png"
    assert main(["search", str(PLANETS), "--target", "period", "--max-size", "2", "--save", saved, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert all({"formula", "sse"} <= set(entry) for entry in [report["best"], *report["front"]])
    assert main(["show", saved, "--plot", str(picture)]) == 0
    assert "distance" in capsys.readouterr().out
    assert picture.read_bytes().startswith(b"\x89PNG")
    (tmp_path / "new.csv").write_text("Distance\n4\n9\n")
    assert main(["predict", saved, str(tmp_path / "new.csv")]) == 0
    assert list(map(float, capsys.readouterr().out.split()[1:])) == pytest.approx([8 * 365.25, 27 * 365.25], rel=0.01)


def test_an_output_never_replaces_the_input(run, tmp_path):
    assert run("fit", table(), "--target", "y", "--save", str(tmp_path / "data.csv"))[0] == 1
    assert (tmp_path / "data.csv").read_text() == table()


def test_a_missing_file_has_no_traceback():
    done = subprocess.run(
        [sys.executable, "-m", "jaxregr", "search", "absent.csv", "--target", "y"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, "jaxregr: error: absent.csv: No such file or directory\n")


def test_trials_weights_and_the_noise_in_the_report(run):
    rows = "dose,dead,n,use,day\n" + "".join(f"{x},{x / 10},10,{int(x < 9)},2024-01-0{x}\n" for x in range(1, 10))
    options = "--target", "dead", "--trials", "n", "--weights", "use", "--formula", "a*dose", "--json"
    status, out, err = run("fit", rows.replace("0.9,", "0.0,"), *options)
    assert status == 0, err
    report = json.loads(out)
    assert (report["best"]["params"], report["noise"]) == (
        {"a": pytest.approx(0.1)},
        "successes among trials, with binomial noise",
    )


def test_groups_are_fitted_saved_and_predicted(run, tmp_path, capsys):
    rows = [f"{x},{lot},{slope * x + 1}" for lot, slope in (("lot A", 2), ("07", 3)) for x in range(4)]
    text, saved = "\n".join(["x,lot,y", *rows]), str(tmp_path / "model.json")
    options = "--formula", "a*x + b", "--target", "y", "--json"
    assert list(json.loads(run("fit", text, *options)[1])["best"]["params"]) == ["a", "b"]
    best = json.loads(run("fit", text, *options, "--groups", "lot", "--shared", "b", "--save", saved)[1])["best"]
    assert best["params"] == pytest.approx({"a[lot A]": 2, "a[07]": 3, "b": 1})
    (new := tmp_path / "new.csv").write_text("lot,x\n07,10\nlot A,10\n07,20\n")
    assert main(["predict", saved, str(new), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["predictions"] == pytest.approx([31, 21, 61])
    new.write_text("lot,x\nlot B,10\nlot A,10\n")
    assert main(["predict", saved, str(new)]) == 1 and "'lot B'" in capsys.readouterr().err


def test_what_the_user_knows_reaches_the_search(run, rng):
    t = np.linspace(0.5, 3, 30)
    rows = zip(t + 0.01 * rng.normal(size=30), 4.9 * t**2 + 0.1 * rng.normal(size=30), strict=True)
    text = "\n".join(["fall time,height,dt,dh", *(f"{x},{y},0.01,0.1" for x, y in rows)])
    options = "--target height --sigma dh --sigma-x dt --scatter --y-units m --y-range 0 none --budget 300 --json"
    known = "--x-units", "fall time=s", "--shape", "increasing", "convex", "--template", "g*f(fall_time)"
    report = json.loads(run("search", text, *options.split(), *known)[1])
    assert report["best"]["param_units"]["g"] == "m/s**2" and "errors in x" in report["noise"]
    assert report["best"]["params"]["g"] == pytest.approx(4.9, abs=0.05)
