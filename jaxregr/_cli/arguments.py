"""The command line's grammar."""

import argparse
from typing import NoReturn

from .. import __version__
from .._noise.choice import LOSSES
from .._scoring.criteria import CRITERIA
from .._search.curve_limits import SHAPES


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def _assignment(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=NUMBER") from None


def _pair(text: str) -> tuple[str, str]:
    """A name may be left out, where there is only one input."""
    name, _, value = text.rpartition("=")
    return name.strip(), value.strip()


def _end(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number or none") from None


def build_parser() -> argparse.ArgumentParser:
    reading = _Parser(add_help=False)
    reading.add_argument(
        "--inputs", nargs="+", metavar="COLUMN", help="by name, or by position from 1 (default: all the others)"
    )
    reading.add_argument(
        "--decimal", choices=".,", metavar="MARK", help="'.' or ',', for a file that does not show which"
    )
    reading.add_argument("--groups", nargs="+", metavar="COLUMN", help="labels of runs that have their own parameters")
    reading.add_argument("--sheet", help="for a workbook with several")
    reading.add_argument("--transpose", action="store_true", help="the file has one named series to a row")
    reading.add_argument("--dropna", action="store_true", help="leave out rows with missing values")

    working = _Parser(add_help=False)
    working.add_argument("file", help="CSV, TSV, whitespace-separated text or xlsx")
    working.add_argument("--seed", type=int, default=0)
    working.add_argument("--save", metavar="FILE", help="save it as JSON, for show and predict")

    searching = _Parser(add_help=False)
    searching.add_argument(
        "--primitives", nargs="+", default=["parametric"], metavar="NAME", help="parametric, arithmetic, or names"
    )
    searching.add_argument("--time-limit", type=float, metavar="SECONDS")
    searching.add_argument(
        "--forbid", nargs="+", default=[], metavar="FUNCTION", help="functions that no model may use"
    )
    searching.add_argument("--x-units", nargs="+", type=_pair, default=[], metavar="[INPUT=]UNIT", help="such as k=N/m")

    training = _Parser(add_help=False, parents=[working])
    training.add_argument("--target", required=True, metavar="COLUMN", help="the column to explain")
    training.add_argument("--sigma", metavar="COLUMN", help="the standard deviation of each target value")
    training.add_argument(
        "--sigma-x", nargs="+", type=_pair, default=[], metavar="[INPUT=]COLUMN", help="the errors of an input"
    )
    training.add_argument("--scatter", action="store_true", help="fit an intrinsic scatter beside --sigma")
    training.add_argument("--weights", metavar="COLUMN", help="relative weights; a zero leaves its row out")
    training.add_argument(
        "--trials", metavar="COLUMN", help="the trials of which the target is the share that succeeded"
    )
    training.add_argument(
        "--loss", choices=LOSSES, help="the noise (default: auto in a search without --max-size, else squared)"
    )

    showing = _Parser(add_help=False)
    showing.add_argument("--json", action="store_true", help="write one JSON object to standard output")
    showing.add_argument("--latex", action="store_true", help="write the result as a LaTeX table")
    showing.add_argument("--all", action="store_true", help="list every model of a long front")
    showing.add_argument("--plot", metavar="FILE", help="draw the best model over the data (.png, .pdf, .svg, .eps)")

    parser = _Parser(prog="jaxregr", description="Find the formula behind data.")
    parser.add_argument("--version", action="version", version=f"jaxregr {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    search = commands.add_parser("search", parents=[training, searching, reading, showing], help="search for formulas")
    search.add_argument("--max-size", type=int, metavar="N", help="fit every tree of up to N vertices, and no others")
    search.add_argument("--budget", type=int, metavar="N", help="the work to do, as an earlier run reported it")
    search.add_argument("--outer", metavar="FUNCTION", help="fit target = FUNCTION(f), and search for f")
    search.add_argument("--criterion", choices=CRITERIA, help="default: score, or description_length with --max-size")
    search.add_argument("--require", nargs="+", default=[], metavar="COLUMN", help="columns that every model must use")
    search.add_argument("--guesses", nargs="+", default=[], metavar="FORMULA", help="to rank beside those it finds")
    search.add_argument("--template", metavar="FORMULA", help="with slots to search, such as 'a*exp(-k*t) + f(x, z)'")
    search.add_argument("--y-units", metavar="UNIT", help="the target's")
    search.add_argument("--shape", nargs="+", type=_pair, default=[], metavar="[INPUT=]SHAPE", help=", ".join(SHAPES))
    search.add_argument("--y-range", nargs=2, type=_end, metavar=("LOW", "HIGH"), help="either may be none")
    search.add_argument("--max-params", type=int, metavar="N")
    search.add_argument("--checkpoint", metavar="FILE", help="save progress there, and resume from it")
    search.add_argument("--scores", metavar="FILE", help="with --max-size, write every tree's loss as Parquet")
    search.add_argument("--dry-run", action="store_true", help="with --max-size, count the trees and estimate the time")

    fit = commands.add_parser(
        "fit", parents=[training, reading, showing], help="fit one model (linear, unless one is named)"
    )
    fit.add_argument("model", nargs="?", metavar="FORMULA", help="such as 'a*exp(-k*x)'")
    kind = fit.add_mutually_exclusive_group()
    kind.add_argument("--formula", help="the same, as an option")
    kind.add_argument("--degree", type=int, metavar="N", help="a polynomial")
    kind.add_argument("--basis", nargs="+", metavar="FORMULA", help="a weighted sum of these")
    fit.add_argument("--start", nargs="+", type=_assignment, default=[], metavar="NAME=NUMBER")
    fit.add_argument("--shared", nargs="+", default=[], metavar="NAME", help="parameters that all --groups share")

    dynamics = commands.add_parser(
        "dynamics",
        parents=[working, searching, reading, showing],
        help="find the differential equations of time series",
    )
    dynamics.add_argument("--time", required=True, metavar="COLUMN", help="the other columns are the states")
    dynamics.add_argument("--runs", metavar="COLUMN", help="labels of separate runs, which share their parameters")
    dynamics.add_argument(
        "--guess",
        nargs="+",
        action="append",
        type=_pair,
        default=[],
        metavar="[INPUT=]FORMULA",
        help="one system's rates, such as x=-k*x",
    )
    dynamics.add_argument("--t-units", metavar="UNIT", help="the time's")

    predict = commands.add_parser("predict", parents=[reading], help="apply a saved model, or a saved search's best")
    predict.add_argument("saved")
    predict.add_argument("file")
    predict.add_argument("--json", action="store_true", help="write one JSON object, not CSV")

    show = commands.add_parser("show", parents=[showing], help="show a saved model, search or system")
    show.add_argument("saved")
    return parser
