import csv
import io
import re
import zipfile

import numpy as np
import openpyxl
import pytest

from jaxregr._io.sheets import read_sheet

COLUMNS = {"Scan": [1, 2, 3, 4], "Elapsed time": [0.5, 1.5, 2.5, 3.5], "Load": [12.5, 24.25, 36.5, 48.75]}
HEADER = "Scan\tElapsed time\tLoad\n"
BODY = "".join("\t".join(map(str, row)) + "\n" for row in zip(*COLUMNS.values(), strict=True))
SPACED = BODY.replace("\t", " ")
PAIRS = "0.5,2\n1.5,4\n2.5,7\n"
XY = {"x": [0.5, 1.5, 2.5], "y": [2, 4, 7]}


def numbers(sheet):
    return {sheet.label(i): sheet.values(i, False).tolist() for i in range(sheet.width) if sheet.is_data(i)}


def renamed(*names, columns=COLUMNS):
    return dict(zip(names, columns.values(), strict=True))


@pytest.fixture
def read(tmp_path):
    def read(text, *wanted, **options):
        (path := tmp_path / "data.txt").write_text(text, encoding="utf-8-sig")
        sheet = read_sheet(str(path), wanted, **options)
        for name in wanted:
            sheet.find(name)
        return sheet

    return read


EXPORTS = {
    "a number in a title": "Logged every 5 s\n" + HEADER + BODY,
    "a closing line": "Rate 10 Hz\n" + HEADER + BODY + "Recording stopped\n",
    "markers": "Pixels: 4\n" + HEADER + ">>>>>Begin data<<<<<\n" + BODY + ">>>>>End of data<<<<<\n",
    "closing settings": HEADER + BODY + "-----\nPoints\t4\nOperator\tAnn Lee\nElapsed\t3.5\ts\n4\n",
    "closing statistics": HEADER + BODY + "Min\t0.5\t12.5\nMax\t3.5\t48.75\n",
    "more settings than rows": "".join(f"Gain {i}\t{i}\nChannel {i} range 10 V\n" for i in range(40)) + HEADER + BODY,
    "another delimiter above": "1,2,3,4\n5,6,7,8\n9,10,11,12\n" + HEADER + BODY,
    "a row of numbers above": "10\t20\t30\n" + HEADER + BODY,
    "a table of results above": "Specimen\tWidth\tDepth\n1\t2.5\t3.5\n2\t2.5\t3.5\n\n" + HEADER + BODY,
    "a name in a setting": "Channels\tLoad\tScan\nLoad\t5\tkN\n" + HEADER + BODY + "Load\t50\n",
    "a repeated header": HEADER + "-\ts\tN\n" + BODY.replace("2\t1.5", HEADER + "-\ts\tN\n2\t1.5"),
    "delimiters after the rows": HEADER + BODY.replace("\n", "\t\n"),
    "a delimiter after the header": HEADER.replace("\n", "\t\n") + BODY,
    "an unused column of comments": HEADER.replace("\n", "\tComment\n") + BODY,
    "an optional last column": HEADER.replace("\n", "\tFlag\n") + BODY.replace("36.5", "36.5\tslipped"),
    "aligned names with spaces": "Scan   Elapsed time   Load\n" + SPACED,
    "a labelled header": 'Data: Scan "Elapsed time" Load\n' + SPACED + "4 rows were written\n",
    "markdown": re.sub(r"(?m)^(?=.)|\t|(?<=.)$", "|", HEADER + "---\t---\t---\n" + BODY),
    "decimal commas between spaces": 'Scan "Elapsed time" Load\n' + SPACED.replace(".", ","),
    **{
        f"units {units!r}": HEADER + units + "\n" + BODY
        for units in ["-\ts\tN", "[-]\t[s]\t[N]", "1\ts\t%", "\ts\t", "-\t-\t-", "%\t1\t1", "1\t1/s\t-", "\tSmp\tAvg"]
    },
}


@pytest.mark.parametrize("name", EXPORTS)
def test_instrument_exports(name, read):
    assert numbers(read(EXPORTS[name], "Load")) == COLUMNS


@pytest.mark.parametrize(
    ("text", "wanted", "columns"),
    [
        ("#\tElapsed time\tLoad\n" + BODY, "Load", renamed("#", "Elapsed time", "Load")),
        ("% strain\tt\tLoad\n" + BODY, "% strain", renamed("% strain", "t", "Load")),
        ("Load\t5\tkN\n% n\tt\tLoad\n" + BODY, "Load", renamed("n", "t", "Load")),
        ("n t (s) F [N]\n" + SPACED, "F [N]", renamed("n", "t (s)", "F [N]")),
        ("n t F\n" + BODY, "F", renamed("n", "t", "F")),
        ("conc\t400\t450\n" + BODY, "conc", renamed("conc", "400", "450")),
        ("m,h\nkg,m\n" + PAIRS, "m", renamed("m", "h", columns=XY)),
        ("Operator,Ann\nx,y\ns,mV\n" + PAIRS, "2", XY),
        ("# x y\n" + PAIRS, "y", XY),
        ("x,y\n" + PAIRS + "Points,3\n", "y", XY),
        ("Title,Run\nRate,5\n" + PAIRS + "End\n", "2", renamed("column 1", "column 2", columns=XY)),
        ('"x" "y"\n"1" 0.5 2\n"2" 1.5 4\n"3" 2.5 7\n', "y", XY),
        ('"x"\t"y"\n"Fiat 128"\t0.5\t2\n"Volvo"\t1.5\t4\n"Lotus"\t2.5\t7\n', "y", XY),
        ("Sample name\tx\ty\nRun 1\t0.5\t2\nRun 2\t1.5\t4\nRun 3\t2.5\t7\nPoints\t3\n", "y", XY),
        ("name,x,y\nAnn,0.5,2\nBo,1.5,4\nMax,2.5,7\n", "y", XY),
        ("Elapsed time\ty\n0,5\t1 250,5\n1,5\t2 400,5\n", "y", {"Elapsed time": [0.5, 1.5], "y": [1250.5, 2400.5]}),
    ],
)
def test_names_point_at_their_columns(text, wanted, columns, read):
    assert numbers(read(text, wanted)) == columns


@pytest.mark.parametrize(
    ("text", "wanted", "cause"),
    [
        ("Scan Elapsed time Load\n" + SPACED, "time", "line 1 has 4 cells, but the rows below it have 3"),
        ("Run\t" + HEADER + BODY, "Scan", "line 1 has 4 cells"),
        ("Elapsed time\tLoad\n" + BODY, "Load", "line 1 has 2 cells"),
        ("Elapsed time\tLoad\t\n" + BODY.replace("\n", "\t\n"), "Load", "line 1 has 2 cells"),
        ("x,y\n0,5,2,5\n1,5,4,5\n", "y", "line 1 has 2 cells"),
        ("Y axis,Load\nLoad (N),Time (s)\n" + PAIRS, "Load", "the columns are 'Load (N)'"),
        ("Load,5\nForce,Time\n" + PAIRS, "Load", "the columns are 'Force'"),
        ("t,s\ns,m\n" + PAIRS, "s", "lines 1 and 2 could each be the header"),
        ("x,y\n9,9\n8,8\ny,x\n" + PAIRS, "y", "another table"),
        ("x,y\n9,9\nwas,paused\n" + PAIRS, "2", "another table"),
        ("x,y\n" + PAIRS + "Paused\n" + PAIRS, "y", "line 5, x: 'Paused'"),
        ("x,y\n0.1,-\n" + PAIRS, "y", "line 2, y: '-' is a missing value"),
        ("x,y\n1,OVER\n" + PAIRS, "y", "line 2, y: 'OVER'"),
        ("name,x,y\nA,NA,NA\nB,1,2\nC,2,3\n", "y", "line 2, x: 'NA'"),
        ("x,y\n" + PAIRS + "3.5\n", "y", "line 5, y: '' is a missing value"),
        ("x,y\n" + PAIRS + "3.5kg,9kg\n", "y", "line 5, x: '3.5kg'"),
        ("x,y\n" + PAIRS + "ERR,9\n", "y", "line 5 starts with 'ERR'"),
        ("t,x,y\n0.5,1,2\n1.5,2,3\nPeak,2,3\n", "y", "line 4 starts with 'Peak'"),
        ("name,x,y\nA,1,2\nB,2,3\nMin,1,2\nMax,2,3\n", "y", "line 4 is a summary"),
        ('name,x,y\nA,1,2\n",2,3\n",3,4\nB,4,5\n', "y", "line 3: a quotation mark is not closed"),
        ("name x y\nNew York City 5 6\nA 1 2\nB 2 3\n", "y", "line 2 has 5 cells"),
        ("name,x,y\nA,1,2\nB,2,3\nLee, Ann,5,6\n", "y", "line 4 has 4 cells"),
        ("x y z\n1 2 3\n2   4\n3 4 5\n", "y", "line 3 has a missing value"),
    ],
)
def test_what_would_be_a_guess_is_refused(text, wanted, cause, read):
    with pytest.raises(ValueError, match=re.escape(cause)):
        numbers(read(text, wanted))


def test_doubtful_lines_are_noted(read):
    assert read(HEADER + BODY + "End\nPoints\t4\n", "Load").notes == [
        "leaving out 2 lines from 6 to 7: not part of the table"
    ]
    sheet = read(HEADER + "1\t-\t1\n" + BODY, "Load")
    assert (numbers(sheet), sheet.notes) == (COLUMNS, ["line 2 is taken for units"])
    assert "line 5 stands apart" in read("name,x,y\nA,1,2\nB,2,3\n\nLimit,5,6\n", "y").notes[0]
    sheet = read("Scan Elapsed time Load\n" + SPACED, "3")
    assert sheet.header is None
    assert "not used as a header" in sheet.notes[0]


@pytest.mark.parametrize("delimiter", "\t,; ")
@pytest.mark.parametrize("above", ["", "Plate 1\nFilters\t450\t600\nLoad\t5\n\n", "Well\tA1\tA2\tA3\tA4\n"])
def test_one_series_to_a_row(above, delimiter, read):
    series = "".join("\t".join(map(str, [name, *values])) + "\n" for name, values in COLUMNS.items())
    text = (above + series + "End of run\n").replace("\t", delimiter)
    assert numbers(read(text, "Load", transpose=True)) == COLUMNS
    for name in ("Scan", "Load"):
        with pytest.raises(ValueError, match="one series to a row, give --transpose"):
            read(text, name)


def test_series_with_units_gaps_or_no_name(read):
    assert numbers(read("x,s,0.5,1.5,2.5\ny,-,2,4,7\n", "y", transpose=True)) == XY
    assert numbers(read(",0,10,20\ny,2,4,7\n", "y", transpose=True)) == {"series 1": [0, 10, 20], "y": XY["y"]}
    with pytest.raises(ValueError, match="column 5, y: '' is a missing value"):
        numbers(read("x,1,2,3,4\ny,2,4,7\n", "y", transpose=True))


def workbook(path, stored):
    """Columns x, y and a formula, whose cells are rewritten to hold what `stored` gives."""
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in [("x", "y", "twice"), *((x, y, f"=2*{x}") for x, y in zip(*XY.values(), strict=True))]:
        book.active.append(row)
    book.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(r"><f>(2\*(.*?))</f><v ?(/>|></v>)", stored, source.read(name).decode()))
    return read_sheet(str(path), ["y"])


@pytest.mark.parametrize("stored", [r"><f>\1</f>", r"><f>\1</f><v>0</v>"], ids=["nothing", "zeros"])
def test_formulas_that_were_never_calculated_are_an_error_where_they_are_used(stored, tmp_path):
    sheet = workbook(tmp_path / "data.xlsx", stored)
    assert sheet.is_data(2)
    assert sheet.values(1, False).tolist() == XY["y"]
    with pytest.raises(ValueError, match="line 2, twice: a formula has no stored value"):
        sheet.values(2, allow_missing=True)


def test_calculated_formulas_are_their_values(tmp_path):
    doubled = workbook(tmp_path / "a.xlsx", lambda match: f"><f>{match[1]}</f><v>{2 * float(match[2])}</v>")
    assert numbers(doubled) == XY | {"twice": [1, 3, 5]}
    assert numbers(workbook(tmp_path / "b.xlsx", r' t="str"><f>\1</f><v></v>')) == XY


NAMES = ["Scan", "Elapsed time", "Load", "Ewe/V", "Temp (°C)", "Channel 1", "x", "T", "Stress, true", "% strain"]
UNITS = ["-", "[-]", "1", "%", "", "s", "mV", "(mm)", "deg C", "1/s", "furlongs"]
REMARKS = [
    *["", "Logged every 5 s", "Recording stopped", ">>>>>End of data<<<<<", "# saved by hand", "----------"],
    *["Points|200", "Rate:|10|Hz", "Operator|Ann Lee", "Date|2024-03-05|12:30:00", "Range|0|10", "Gain = 2.5"],
    *["2024-03-05 12:30:00", "200 rows written", "Load|5|kN", "Channel 1 of 4, 10 V; filter 2", "[Data]", "Notes||"],
]
DELIMITERS = list("\t,;| ")


def random_export(rng):
    def pick(options, count):
        return [options[i] for i in rng.integers(len(options), size=count)]

    def remarks(count):
        return [line.replace("|", pick([delimiter] * 5 + DELIMITERS, 1)[0]) + "\n" for line in pick(REMARKS, count)]

    width, (delimiter,), (end,) = rng.integers(2, 6), pick(DELIMITERS, 1), pick([[], [], [""]], 1)
    names = [NAMES[i] for i in rng.permutation(len(NAMES))[:width]]
    values = np.round(rng.normal(size=(rng.integers(3, 20), width)) * 10.0 ** rng.integers(4, size=width), 2)
    if rng.random() < 0.4:
        values[:, 0] = np.arange(len(values)) + 1
    mark = "," if delimiter != "," and rng.random() < 0.3 else "."
    text = io.StringIO()
    text.writelines(remarks(rng.integers(8)))
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(names)
    units = pick(UNITS, width)
    if rng.random() < 0.5 and set(units) - {"1", ""}:  # nothing tells ones alone from data
        writer.writerow(units)
    writer.writerows([f"{value:g}".replace(".", mark) for value in row] + end for row in values)
    text.writelines(remarks(rng.integers(4)))
    return text.getvalue(), dict(zip(names, values.T.tolist(), strict=True))


def test_any_export_reads_back_as_itself_or_is_refused(read):
    refused = 0
    for seed in range(300):
        text, columns = random_export(np.random.default_rng(seed))
        try:
            found = numbers(read(text, list(columns)[-1]))
        except ValueError:
            refused += 1
            continue
        # Where it is not asked for by name, a leading % is taken for the mark of a commented header.
        assert [(name.lstrip("% "), values) for name, values in found.items()] == [
            (name.lstrip("% "), values) for name, values in columns.items()
        ], text
    assert refused < 20


@pytest.mark.parametrize("label", ["Foë Nénî-Leçbätâ", "Zürich", "Tuna 👨\u200d💻 ✅", "Москва", "東京"])
@pytest.mark.parametrize("plain_rows", [12, 30_000])
def test_labels_in_utf8_are_read_as_written(tmp_path, label, plain_rows):
    text = "site,x,y\n" + "north,0.5,1.467\n" * plain_rows + f"{label},1.5,2.931\n" * 6
    (path := tmp_path / "data.csv").write_text(text, encoding="utf-8")
    assert read_sheet(str(path), ["site"]).labels(0) == ["north"] * plain_rows + [label] * 6


def test_an_accent_does_not_split_a_group(read):
    assert read("site,x\nZu\u0308rich,1\nZ\u00fcrich,2\n", "site").labels(0) == ["Z\u00fcrich"] * 2
