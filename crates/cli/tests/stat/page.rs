//! Which source text a page gives away. `.ci/page` drives its views in browsers.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use hwtally_report::profile::{Builder, Thread};
use hwtally_report::{Record, Report, Scope, Source};

use crate::support::{hwtally, stderr};

crate::tests! {
    only_the_hot_functions_of_own_files_are_embedded,
    source_that_has_changed_or_gone_is_named,
}

const OWN: &str = "\
int cold(void) {
    return kept_back;
}
int hot(void) {
    return given_away < 1;
}
int never_ran = kept_back;
";

/// Saves a profile of [`OWN`], and of a hot function in a package's file.
fn save_profile(folder: &Path) {
    let event = Record::blank("instructions", Source::Emulated, Scope::User).exact(0);
    let mut builder = Builder::new(&[event]);
    let thread = builder.thread(Thread::default());
    fs::create_dir(folder.join("node_modules")).unwrap();
    for (function, file, text, line, count) in [
        ("cold", "own.c", OWN, 2, 1),
        ("hot", "own.c", OWN, 5, 5000),
        ("theirs", "node_modules/theirs.c", "kept_back", 1, 5000),
    ] {
        let file = folder.join(file);
        fs::write(&file, text).unwrap();
        let frame = builder.frame(function, "app", Some((file.to_str().unwrap(), line)), false);
        let stack = builder.stack(None, frame);
        builder.add(thread, stack, &[count]);
    }
    let report = Report { profile: Some(builder.finish()), ..Report::default() };
    report.save(folder.join("saved.json")).unwrap();
}

fn page(folder: &Path, flags: &str) -> String {
    let mut command = hwtally(&format!("report saved.json --html page {flags}"));
    let output = command.current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    fs::read_to_string(folder.join("page")).unwrap()
}

fn only_the_hot_functions_of_own_files_are_embedded() {
    let folder = tempfile::tempdir().unwrap();
    save_profile(folder.path());
    let with = page(folder.path(), "");
    assert!(with.contains(">int hot(void) {\n    return given_away &lt; 1;\n}<"));
    assert!(!with.contains("kept_back") && !with.contains("was changed after"));
    let without = page(folder.path(), "--no-source");
    assert!(!without.contains("given_away") && without.contains("holds no source text"));
}

fn source_that_has_changed_or_gone_is_named() {
    let folder = tempfile::tempdir().unwrap();
    save_profile(folder.path());
    let file = folder.path().join("own.c");
    let later = SystemTime::now() + Duration::from_secs(60);
    File::options().write(true).open(&file).unwrap().set_modified(later).unwrap();
    assert!(page(folder.path(), "").contains("was changed after"));
    fs::remove_file(file).unwrap();
    assert!(page(folder.path(), "").contains("could not be read: no such file"));
}
