//! The language of formulas.

use hwtally_pmu::formula::{Formula, MAX_NESTING, MAX_TERMS};

/// With a = 6, b = 3, and every other name 0.
fn value(formula: &Formula) -> Option<f64> {
    formula.evaluate(|index| match &*formula.inputs()[index].name {
        "a" => 6.0,
        "b" => 3.0,
        _ => 0.0,
    })
}

#[test]
fn known_answers() {
    let cases = [
        ("1 + 2 * a - b", Some(10.0)),
        ("a - b - 1", Some(2.0)),
        ("a / b / 4", Some(0.5)),
        ("-(a + b) * 1e-1 * 1_0", Some(-9.0)),
        ("min(a, b, 4) + max('a', \"b\")", Some(9.0)),
        ("if(z == 0, 1, a / z)", Some(1.0)),
        ("a if a < b else b if b >= 3 else 0", Some(3.0)),
        ("count(b - a) + count(2.5)", Some(3.0)),
        ("d_ratio(d_ratio(a, b), 4) + d_ratio(a, z)", Some(0.5)),
        ("7.9 % b + (a > 1 & z | b < 1 ^ a)", Some(2.0)),
        ("a % z", None),
        ("a / z", None),
        ("min(1, a / z)", None),
        ("if(z / z, 1, 1)", None),
        ("1e308 * a", None),
    ];
    for (text, expected) in cases {
        assert_eq!(value(&Formula::parse(text).unwrap()), expected, "{text}");
    }
}

#[test]
fn a_hyphen_subtracts_unless_it_makes_a_known_name() {
    let formula = Formula::parse_with("page-faults:u-a-b", &|word| word == "page-faults").unwrap();
    assert_eq!(formula.to_string(), r#""page-faults:u" - a - b"#);
}

#[test]
fn perfs_spellings_print_as_names_that_parse_again() {
    let text = r"d_ratio(d_ratio(cpu@a.b\,cmask\=1@k, topdown\-fe\-bound), 2) if has_event(msr@tsc@) else 0";
    let expected = r##"if("#has_event(msr/tsc/)", d_ratio(d_ratio("cpu/a.b,cmask=1/k", "topdown-fe-bound"), 2), 0)"##;
    for text in [text, expected] {
        assert_eq!(Formula::parse(text).unwrap().to_string(), expected);
    }
}

#[test]
fn errors_point_at_the_fault() {
    let cases =
        [("", 0), ("a +", 3), ("a b", 2), ("(a", 2), ("1x", 0), ("a + f(1)", 4), ("é * 'a", 5)];
    for (text, at) in cases {
        assert_eq!(Formula::parse(text).unwrap_err().span.start, at, "{text}");
    }
}

#[test]
fn size_has_stated_limits() {
    let nested = |depth| format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
    assert!(Formula::parse(&nested(MAX_NESTING)).is_ok());
    for text in [nested(MAX_NESTING + 1), nested(1_000_000), "-".repeat(1_000_000)] {
        assert!(Formula::parse(&text).unwrap_err().message.contains("limit of 64"));
    }
    let deep = format!("{}b{}", "a - (".repeat(MAX_NESTING), ")".repeat(MAX_NESTING));
    assert_eq!(value(&Formula::parse(&deep).unwrap()), Some(3.0));
    let sum = |terms| vec!["a"; terms].join("+");
    assert_eq!(value(&Formula::parse(&sum(512)).unwrap()), Some(3072.0));
    for text in [sum(1_000_000), format!("min({})", sum(700).replace('+', ","))] {
        assert!(Formula::parse(&text).unwrap_err().message.contains("limit of 600"));
    }
    let sums = |count| vec![format!("({})", sum(128)); count].join("+");
    assert_eq!(value(&Formula::parse(&sums(MAX_TERMS / 256)).unwrap()), Some(49152.0));
    assert!(
        Formula::parse(&sums(MAX_TERMS / 255 + 1)).unwrap_err().message.contains("16384 terms")
    );
}

#[test]
fn a_long_list_of_arguments_prints_as_it_was_written() {
    let text = format!("max(min({}b), a)", "a, ".repeat(4 * MAX_NESTING));
    assert_eq!(Formula::parse(&text).unwrap().to_string(), text);
}

/// A random formula in full parentheses, and its value by Rust's own arithmetic.
fn random(rng: &mut fastrand::Rng, depth: u32) -> (String, f64) {
    if depth == 0 || rng.u8(..5) == 0 {
        let (text, value) = [("a", 6.0), ("b", 3.0), ("0.25", 0.25), ("7e6", 7e6)][rng.usize(..4)];
        return (text.into(), value);
    }
    let [(a, x), (b, y)] = [(); 2].map(|()| random(rng, depth - 1));
    match rng.u8(..8) {
        0 => (format!("({a} + {b})"), x + y),
        1 => (format!("({a} - {b})"), x - y),
        2 => (format!("({a} * {b})"), x * y),
        3 if y != 0.0 => (format!("({a} / {b})"), x / y),
        4 => (format!("(-{a})"), -x),
        5 => (format!("({a} < {b})"), (x < y).into()),
        6 => (format!("if({a}, {b}, 2)"), if x != 0.0 { y } else { 2.0 }),
        _ => (format!("max({a}, {b})"), x.max(y)),
    }
}

#[test]
fn random_formulas_keep_their_value_through_printing() {
    let mut rng = fastrand::Rng::with_seed(6);
    for _ in 0..2000 {
        let (text, expected) = random(&mut rng, 4);
        let printed = Formula::parse(&text).unwrap().to_string();
        assert_eq!(
            value(&Formula::parse(&printed).unwrap()),
            Some(expected),
            "{text} as {printed}"
        );
    }
}
