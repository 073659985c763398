use std::fs;

use super::circles_in;

/// The circles in `folder` of a crate with these files.
fn circles(files: &[(&str, &str)], folder: &str) -> Result<String, String> {
    let scratch = tempfile::tempdir().unwrap();
    let src = scratch.path().canonicalize().unwrap();
    for (name, text) in files {
        fs::create_dir_all(src.join(name).parent().unwrap()).unwrap();
        fs::write(src.join(name), text).unwrap();
    }
    let found = circles_in(&src.join(folder)).map_err(|error| error.to_string())?;
    Ok(found.replace(&format!("{}/", src.display()), ""))
}

/// Whether `code` in `a` imports `b`, which imports `a`.
fn imports_b(code: &str) -> bool {
    let root = "mod a; mod b; mod c; pub use b::{B, inner::Deep as Renamed}; pub use c::*;
        pub use b::inner::*; pub use std::fmt;";
    let b = "use crate::a::A; pub struct B; #[macro_export] macro_rules! shout { () => {} }
        pub mod inner { pub struct Deep; pub struct Globbed; }";
    let files = [("lib.rs", root), ("a.rs", code), ("b.rs", b), ("c.rs", "pub struct C;")];
    !circles(&files, "").unwrap().is_empty()
}

#[test]
fn every_way_to_import_is_seen() {
    for code in [
        "use crate::b;",
        "use super::b::B;",
        "use crate::{c::C, b::{self as other}};",
        "use crate::b::*;",
        "use crate::b::MadeByAMacro;",
        "use crate::B;",
        "use crate::Renamed;",
        "use crate::Globbed;",
        "use super::*; fn f(_: B) {}",
        "use super::*; fn f() { b::g() }",
        "use crate as root; fn f(_: root::B) {}",
        "fn f() { use crate::r#b::B; }",
        "fn f() -> Vec<Option<crate::b::B>> {}",
        "impl super::b::Trait for A {}",
        "mod inner { fn f() { super::super::b::g() } }",
        "fn f() { println!(\"{}\", [crate::B::new()]) }",
        "fn f() { crate::shout!() }",
        "macro_rules! m { ($x:expr) => { $crate::b::g($x) } }",
        "macro_rules! m { () => { use crate::{c, b::B}; } }",
        "#[arg(value_parser = crate::b::parse)] struct A;",
        "#[cfg(not(test))] use crate::b;",
        "#[cfg(any(test, unix))] use crate::b;",
        "#[cfg(test)] fn f() {} use crate::b;",
        "fn f() { #[cfg(test)] g(); crate::b::g() }",
    ] {
        assert!(imports_b(code), "{code}");
    }
}

#[test]
fn tests_comments_and_namesakes_are_no_imports() {
    for code in [
        "use crate::{C, c, fmt};",
        "/// See [`crate::b`].\nfn f() { /* crate::b */ g(\"crate::b\") }",
        "#[cfg(test)] mod tests { use crate::b; }",
        "#[cfg(all(unix, test))] mod not_on_disk;",
        "#![cfg(test)] use crate::b;",
        "#[cfg(test)] use crate::b;",
        "impl A { #[cfg(test)] fn f(_: crate::B) {} }",
        "struct A { #[cfg(test)] b: crate::B }",
        "fn f() { #[cfg(test)] crate::b::g(); }",
        "mod b {} mod inner { use super::b; }",
        "use other::b; use ::b::B; fn f() { b::g() }",
        "use super::*; struct B; fn f(b: B) { g(b) }",
    ] {
        assert!(!imports_b(code), "{code}");
    }
}

#[test]
fn a_circle_is_shown_with_a_line_for_each_edge() {
    let files = [
        ("main.rs", "mod a; mod b; #[path = \"other.rs\"] mod c; mod d;"),
        ("a.rs", "mod inner;"),
        ("a/inner.rs", "use crate::{\n    d,\n    b::B,\n};"),
        ("b/mod.rs", "\npub use crate::c::B;"),
        ("other.rs", "pub struct B(super::a::A);"),
        ("d.rs", ""),
    ];
    let expected = "error: modules import each other: a -> b -> c -> a
  a/inner.rs:3: a imports b (crate::b::B)
  b/mod.rs:2: b imports c (crate::c::B)
  other.rs:1: c imports a (super::a::A)
";
    assert_eq!(circles(&files, "").unwrap(), expected);
}

#[test]
fn the_code_of_the_parent_is_a_layer() {
    let with = |root| circles(&[("lib.rs", root), ("a.rs", "pub fn f() { crate::g() }")], "");
    assert_eq!(with("mod a; pub use a::f; fn g() {}").unwrap(), "");
    assert!(with("mod a; use a::f; fn g() { f() }").unwrap().contains("(parent) -> a -> (parent)"));
}

#[test]
fn a_folder_is_looked_into() {
    let files = [
        ("lib.rs", "mod runtime; pub use runtime::Cache;"),
        ("runtime/mod.rs", "mod cache; mod thread; pub use cache::Cache;"),
        ("runtime/cache.rs", "pub struct Cache(super::thread::Thread);"),
        ("runtime/thread.rs", "pub struct Thread(crate::Cache);"),
    ];
    assert_eq!(circles(&files, "").unwrap(), "");
    assert!(circles(&files, "runtime").unwrap().contains("cache -> thread -> cache"));
    assert!(circles(&files, "missing").unwrap_err().contains("is not the folder of"));
}

#[test]
fn what_cannot_be_read_is_an_error() {
    assert!(circles(&[("lib.rs", "mod a;")], "").unwrap_err().contains("a.rs: "));
    assert!(circles(&[("lib.rs", "\nfn 1() {}")], "").unwrap_err().contains("lib.rs:2: "));
}
