"""Plants circles and forbidden imports in small checkouts, and runs the check on them."""

import subprocess
import sys
from pathlib import Path

import pytest

Files = dict[str, str]

WORKSPACE = """
[workspace]
members = []
[workspace.dependencies]
nvtx-store = { path = "store" }
c = { package = "libc", version = "0.2" }
"""


def check(root: Path, files: Files) -> str:
    """What the check complains of."""
    for name, text in {"Cargo.toml": WORKSPACE, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    script = Path(__file__).with_name("imports.py")
    ran = subprocess.run([sys.executable, script, root], capture_output=True, text=True)
    assert ran.returncode in (0, 1) and not ran.stderr, ran.stderr
    return ran.stdout if ran.returncode else ""


def crate(files: Files, folder: str = "store") -> Files:
    sources = {f"{folder}/src/{name}": text for name, text in files.items()}
    return {f"{folder}/Cargo.toml": "", **sources}


def b_uses_a(a: str) -> Files:
    """There is a circle exactly if the code of `a` uses `b`."""
    return crate(
        {
            "lib.rs": "mod a; mod b; mod c; pub use b::{B, run}; pub use c::*;",
            "a.rs": f"pub struct A;\n{a}",
            "b.rs": "use crate::a::A; pub struct B; pub const fn run() {} constants! { LIMIT = 1 }"
            " pub mod inner { pub struct Inner; } macro_rules! shout { () => {} }",
            "c.rs": "pub struct C; pub use crate::b::B as Renamed;",
        }
    )


def test_a_circle_is_printed_with_the_place_of_each_import(tmp_path: Path) -> None:
    assert check(tmp_path, b_uses_a('/* \n */ const S: &str = "\n";\nuse super::B;')) == (
        "circle of Rust files: store/src/a.rs -> store/src/b.rs -> store/src/a.rs\n"
        "    store/src/a.rs:5: super::B\n"
        "    store/src/b.rs:1: crate::a::A\n"
    )


@pytest.mark.parametrize(
    "code",
    [
        "use crate::b::B;",
        "use super::b::B as Other;",
        "use self::super::B;",
        "use crate::{c::{C,}, b::{inner::{Inner}, self},};",
        "use crate::Renamed;",
        "use crate::b::*;",
        "use crate::b::LIMIT;",
        "use crate::*; fn f(b: B) {}",
        "use crate::b::{self as other}; fn f() { other::run() }",
        "pub use crate::b::B; fn f(b: B) {}",
        "fn f() { use crate::run; }",
        "fn f() -> Vec<crate::b::B> {}",
        "fn f() { 0..crate::b::LIMIT }",
        "fn f() { shout!() }",
        "macro_rules! m { () => { $crate::run() } }",
        "mod nested { use super::super::B; }",
        "fn f<'a>(x: &'a str) { ('\"', '\\'', crate::run(), '\"') }",
        "#[cfg(test)] mod tests { fn f() {} } use crate::B;",
        "struct S { #[cfg(test)] x: u8, y: crate::B }",
        "#[cfg(not(test))] use crate::B;",
        'fn f() { println!("{}", [1, crate::run()]) }',
        "fn f() { assert!(0 < 1, shout!()) }",
        "either! { use crate::{c::C, b::B}; }",
        "macro_rules! m { ($($x:expr),*) => { $($crate::run($x);)* } }",
        "fn f() { Vec::<crate::B>::new() }",
        "fn f() { <crate::B as Default>::default() }",
        "fn f(x: u8) { match x { #[cfg(test)] 0 => {} _ => crate::run() } }",
        "#[cfg(test)] type T = u8; /** Text. */ fn f(b: crate::r#B) {}",
    ],
)
def test_every_way_to_name_an_item_closes_a_circle(tmp_path: Path, code: str) -> None:
    assert "a.rs -> store/src/b.rs -> store/src/a.rs" in check(tmp_path, b_uses_a(code))


@pytest.mark.parametrize(
    "code",
    [
        "use crate::C;",
        "use other_crate::b::B;",
        "pub use crate::b::B;",
        "pub(crate) use crate::run; impl A { fn run(&self, run: u8) { self.run() } }",
        "// use crate::B;\n/* /* */ use crate::B; */",
        'const S: [&str; 2] = ["\\" crate::B", r#"" crate::B"#];',
        "#[cfg(test)] #[allow(unused)] pub mod tests { use crate::B; }",
        "#[cfg(all(test, unix))] mod tests;",
        "#[cfg(test)] fn f<T, U>(b: crate::B) {}",
        "#[cfg(test)] /** Text. */ use crate::B;",
        "mod tests { #![cfg(test)] use crate::B; }",
        "struct S { #[cfg(test)] x: Map<u8, crate::B> }",
        "fn f(x: u8) { match x { #[cfg(test)] 0 => crate::run(), _ => {} } }",
        "use crate::*; enum E { B }",
        'use crate::*; fn f() { m!(run: a.run, "B") }',
    ],
)
def test_what_imports_nothing_closes_none(tmp_path: Path, code: str) -> None:
    assert check(tmp_path, b_uses_a(code)) == ""


def test_code_that_cannot_be_parsed_is_not_passed_over(tmp_path: Path) -> None:
    with pytest.raises(AssertionError, match="cannot check the imports: store/src/a.rs:2: "):
        check(tmp_path, b_uses_a("fn f( { crate::run() }"))


@pytest.mark.parametrize("parent", ["p.rs", "p/mod.rs"])
def test_a_parent_and_its_child_may_not_use_each_other(tmp_path: Path, parent: str) -> None:
    files = {"main.rs": "mod p;", "p/child.rs": "use super::Shared; pub fn f() {}"}
    declares = "mod child; pub use child::f; pub struct Shared;"
    assert check(tmp_path, crate({**files, parent: declares})) == ""
    found = check(tmp_path, crate({**files, parent: declares + "fn g() { child::f() }"}))
    assert f"{parent}:1: child::f" in found and "child.rs:1: super::Shared" in found


def test_a_module_is_followed_to_the_file_that_its_attribute_names(tmp_path: Path) -> None:
    root = '#[cfg_attr(unix, path = "unix.rs")] mod os; pub struct S(os::T);'
    files = crate({"lib.rs": root, "unix.rs": "pub struct T(crate::S);"})
    assert "lib.rs -> store/src/unix.rs" in check(tmp_path, files)


def test_folders_may_not_use_each_other_though_their_files_make_no_circle(tmp_path: Path) -> None:
    files = {
        "lib.rs": "mod p; mod q;",
        "p/mod.rs": "pub mod high; pub mod low;",
        "p/high.rs": "use crate::q::Q;",
        "p/low.rs": "pub struct Low;",
        "q.rs": "pub struct Q(crate::p::low::Low);",
    }
    assert check(tmp_path, crate(files)).splitlines() == [
        "circle of top-level Rust modules: store/src/p/ -> store/src/q.rs -> store/src/p/",
        "    store/src/p/high.rs:1: crate::q::Q",
        "    store/src/q.rs:1: crate::p::low::Low",
    ]


@pytest.mark.parametrize(
    "manifest",
    [
        "[dependencies]\nnvtx-store.workspace = true",
        '[target."cfg(unix)".dependencies]\nrenamed = { path = "../store" }',
    ],
)
def test_a_crate_imports_only_what_the_table_allows(tmp_path: Path, manifest: str) -> None:
    files = {
        "protocol/Cargo.toml": manifest,
        "capture/Cargo.toml": manifest,
        "devices/Cargo.toml": "[dev-dependencies]\nnvtx-store.workspace = true",
        "tests/Cargo.toml": manifest,
    }
    assert check(tmp_path, files) == "protocol/Cargo.toml: protocol may not import store\n"


def test_a_new_crate_must_be_put_in_the_table(tmp_path: Path) -> None:
    assert "extra/Cargo.toml: the crate is missing" in check(tmp_path, crate({}, "extra"))


@pytest.mark.parametrize(
    "code",
    [
        "use std::{io, os::unix::ffi::OsStrExt};",
        "use std::os::fd::AsFd;",
        "fn f() { libc::getpid() }",
        "#[cfg(unix)] use rustix::fs;",
    ],
)
def test_only_portable_crates_may_name_no_unix_interface(tmp_path: Path, code: str) -> None:
    files = {**crate({"lib.rs": code}, "trace"), **crate({"lib.rs": code}, "store")}
    (found,) = check(tmp_path, files).splitlines()
    assert found.startswith("trace/src/lib.rs:1: trace may name no Unix interface")


def test_a_portable_crate_may_not_depend_on_a_unix_crate(tmp_path: Path) -> None:
    files = {"analysis/Cargo.toml": "[dependencies]\nc.workspace = true"}
    assert "no Unix interface: libc" in check(tmp_path, files)


@pytest.mark.parametrize(
    ("code", "is_circle"),
    [
        ('import {\n  b,\n} from "./sub/b.js";', True),
        ("import './sub/b.js';", True),
        ('export * from "./sub/b.js";', True),
        ("await import(`./sub/${name}.js`);", True),
        ('/** @import {B} from "./sub/b.js" */ // import "./sub/b.js"', False),
        ("const text = 'import \"./sub/b.js\"';", False),
        ('import "./node_modules/c.js";', False),
    ],
)
def test_es_modules(tmp_path: Path, code: str, is_circle: bool) -> None:
    files = {"viewer/web/a.js": code}
    files["viewer/web/sub/b.js"] = files["viewer/web/node_modules/c.js"] = '\nimport "../a.js";'
    found = check(tmp_path, files)
    assert "viewer/web/sub/b.js:2: ../a.js" in found if is_circle else found == ""


@pytest.mark.parametrize(
    ("code", "is_circle"),
    [
        ("import pkg.b", True),
        ("from pkg import b", True),
        ("from pkg import B", True),
        ("def f():\n    from .b import B", True),
        ("from . import c", False),
        ("import b  # import pkg.b", False),
    ],
)
def test_python_modules(tmp_path: Path, code: str, is_circle: bool) -> None:
    modules = {"__init__": "from pkg.b import B", "a": code, "b": "\nfrom pkg.a import A", "c": ""}
    found = check(tmp_path, {f"python/pkg/{name}.py": text for name, text in modules.items()})
    assert "python/pkg/b.py:2: pkg.a" in found if is_circle else found == ""
