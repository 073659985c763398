//! Our encodings against the answers that libpfm4 was recorded giving.

mod answers;

#[test]
fn encodings_agree_with_libpfm4_or_differ_as_documented() {
    let mut comparison = answers::Comparison::default();
    for (pmu, answers) in answers::recorded(env!("CARGO_MANIFEST_DIR").as_ref()) {
        assert!(answers.iter().any(answers::Answer::has_modifiers), "{pmu}");
        comparison.add(&pmu, &answers);
    }
    comparison.finish(10_000).unwrap_or_else(|why| panic!("{why}"));
}

#[test]
fn every_event_in_papis_presets_encodes_as_in_libpfm4() {
    let mut comparison = answers::Comparison::default();
    for (pmu, answers) in answers::for_papi(env!("CARGO_MANIFEST_DIR").as_ref()) {
        comparison.require(&pmu, &answers);
    }
    comparison.finish(1_500).unwrap_or_else(|why| panic!("{why}"));
}
