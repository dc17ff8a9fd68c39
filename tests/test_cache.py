"""What is kept on disk between runs."""

import os

import jax.numpy as jnp
import numpy as np
import pytest

import jaxregr as jr
from jaxregr._core.primitives import resolve_primitives
from jaxregr._generation import enumeration
from jaxregr._io import cache
from jaxregr._io.cache import Entry


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXREGR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-1], lambda old: old[:40] + b"?" + old[41:]])
def test_a_damaged_entry_is_missing(damage, folder):
    Entry("key").write(b"the content of an entry")
    assert Entry("key").read() == b"the content of an entry"
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert Entry("key").read() is None


def test_a_foreign_entry_is_missing(folder, monkeypatch):
    Entry("one").write(b"1")
    (first,) = folder.iterdir()
    Entry("two").write(b"2")
    (second,) = set(folder.iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert (Entry("one").read(), Entry("two").read()) == (b"1", None)
    monkeypatch.setattr(cache, "MAKER", b"another release")
    assert Entry("one").read() is None


@pytest.mark.parametrize("place", ["", "file/cache"])
def test_a_cache_that_is_off_or_cannot_be_written_keeps_nothing(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    monkeypatch.setenv("JAXREGR_CACHE", place)
    Entry("key").write(b"content")
    assert Entry("key").read() is None
    assert os.listdir() == ["file"]


def test_there_may_be_no_home_folder(monkeypatch):
    def homeless(name):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.delenv("JAXREGR_CACHE")
    monkeypatch.setattr(cache, "user_cache_path", homeless)
    Entry("key").write(b"content")
    assert not Entry("key").exists()


def test_the_least_recently_used_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    for key in "ab":
        Entry(key).write(bytes(1000))
    (folder / "notes.entry").write_bytes(bytes(9000))
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    Entry("a").read()
    Entry("c").write(bytes(1000))
    Entry("too large to keep").write(bytes(3000))
    assert [Entry(key).exists() for key in "abc"] == [True, False, True]
    assert (folder / "notes.entry").exists()


def test_an_enumeration_goes_on_from_a_stored_size(folder, monkeypatch):
    def fresh(n_variables=1):
        return enumeration.Enumeration(resolve_primitives("arithmetic"), n_variables)

    expected, wider = fresh().level(8), fresh(2).level(6)
    monkeypatch.setattr(enumeration, "_WORTH_STORING", 1)
    fresh().level(7)
    made, extend = [], enumeration.Enumeration._extend
    monkeypatch.setattr(
        enumeration.Enumeration, "_extend", lambda self, key, trees: (made.append(key[0]), extend(self, key, trees))
    )
    np.testing.assert_equal(fresh().level(8), expected)
    assert set(made) == {8}
    np.testing.assert_equal(fresh(2).level(6), wider)


def test_nothing_with_a_users_code_in_it_is_stored(folder, monkeypatch):
    monkeypatch.setattr(enumeration, "_WORTH_STORING", 1)
    root, x = jr.Primitive("root", lambda w, a: jnp.cbrt(a + 7 * w[0]), arity=1, n_params=1), np.arange(1.0, 9)
    jr.fit_many(list(jr.superpositions([root], 3, distinct=True)), x, x, loss=lambda y, p: (y - p) ** 4)
    assert not folder.exists()


FIT = """
import numpy as np, jaxregr as jr
from jaxregr._fitting import compilation
made, compile_kernel = [], compilation.compile_kernel
compilation.compile_kernel = lambda bucket: (made.append(bucket), compile_kernel(bucket))[1]
x = 1e6 * np.arange(1.0, 9)
print(round(jr.fit_many(["a*x**b"], x, x**1.5)[0].params[1], 6), len(made))
"""


def test_a_later_process_loads_a_kernel_and_makes_a_damaged_one_again(folder, run_python):
    assert [run_python(FIT).split() for _ in range(2)] == [["1.5", "1"], ["1.5", "0"]]
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:-100])
    assert [run_python(FIT).split() for _ in range(2)] == [["1.5", "1"], ["1.5", "0"]]


def test_it_works_beside_the_cache_of_jax(folder, tmp_path, run_python):
    both = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert [run_python(FIT, **options).split()[0] for options in (both, both, {})] == ["1.5"] * 3
