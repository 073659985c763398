//! The reports of several benchmarks, each under its name.

mod table;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;

use crate::error::LoadError;
use crate::format::{Region, Report};
use crate::hash::hash;
use crate::load::{Saved, invalid, unreadable};
use crate::whole_file;

/// The longest part of a benchmark's name that goes into that of its file.
const LONGEST_STEM: usize = 100;

/// A report for each benchmark. It is saved as a folder with a file for each, or as one report
/// that [holds them all](Report::benchmarks).
///
/// ```
/// use hwtally_report::{Report, Suite};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let named = |name: &str| Report { benchmark: Some(name.into()), ..Report::default() };
/// Suite::new([named("sort/1000"), named("parse")]).save(folder)?;
/// let suite = Suite::load(folder)?;
/// assert_eq!(suite.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["parse", "sort/1000"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Suite(Vec<Report>);

impl Suite {
    /// The suite of these `reports`, in their order. A name that comes again gets a number.
    pub fn new(reports: impl IntoIterator<Item = Report>) -> Self {
        let mut taken = HashSet::new();
        let name = |mut report: Report| {
            let own = report.benchmark.take().unwrap_or_else(|| report.command.join(" "));
            let numbered = (2..).map(|number: u64| format!("{own} #{number}"));
            let mut names = [own.clone()].into_iter().chain(numbered);
            Report { benchmark: names.find(|name| taken.insert(name.clone())), ..report }
        };
        Self(reports.into_iter().map(name).collect())
    }

    /// Opens a folder of reports, or one file. A report that names no benchmark is named after its file.
    ///
    /// # Errors
    /// As for [`Report::load`]; and if a folder has no report, or two of one benchmark.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        let path = path.as_ref();
        let files = match path.is_dir() {
            true => json_files(path).map_err(|why| unreadable(path, &why))?,
            false => vec![path.into()],
        };
        if files.is_empty() {
            let help =
                "save the benchmarks with `hwtally suite -o FOLDER` or `pytest --hwtally=FOLDER`";
            return Err(invalid(path, "is a folder with no report", help));
        }
        let (mut reports, mut places) = (Vec::new(), HashMap::new());
        for file in &files {
            for mut report in Report::load(file)?.into_benchmarks() {
                let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                let name = report.benchmark.get_or_insert_with(stem);
                if let Some(other) = places.insert(name.clone(), file) {
                    let what = format!("has the benchmark `{name}`, as `{}` does", other.display());
                    return Err(invalid(file, what, "keep one report of each benchmark"));
                }
                reports.push(report);
            }
        }
        Ok(Self(reports))
    }

    /// Each benchmark's name and report.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Report)> + Clone {
        self.0.iter().map(|report| (report.benchmark.as_deref().unwrap_or_default(), report))
    }

    /// The reports, to change anything but their names.
    pub fn reports_mut(&mut self) -> &mut [Report] {
        &mut self.0
    }

    /// Makes `folder` if need be, and tries whether a suite can be saved there.
    pub fn check(folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        whole_file::check(&folder.join("benchmark.json"))
    }

    /// Saves a file for each benchmark, and then removes those of other benchmarks, which would
    /// pass for a part of this run. Other files stay as they are.
    pub fn save(&self, folder: impl AsRef<Path>) -> io::Result<()> {
        let folder = folder.as_ref();
        fs::create_dir_all(folder)?;
        let (mut earlier, foreign): (HashSet<_>, HashSet<_>) =
            json_files(folder)?.into_iter().partition(|file| is_of_a_benchmark(file));
        for (name, report) in self.iter() {
            let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
            let mut stem = name.replace(|c| !is_safe(c), "_");
            stem.truncate(LONGEST_STEM);
            let mut file = folder.join(format!("{stem}.json"));
            if stem != name || name.is_empty() || foreign.contains(&file) {
                file.set_file_name(format!("{stem}.{:016x}.json", hash(name.as_bytes())));
            }
            report.save(&file)?;
            earlier.remove(&file);
        }
        earlier.into_iter().try_for_each(fs::remove_file)
    }

    /// One report to save them in: that of the only benchmark, or one that holds them all.
    pub fn into_report(mut self) -> Report {
        match self.0.len() {
            1 => self.0.remove(0),
            _ => Report { benchmarks: self.0, ..Report::default() },
        }
    }

    /// One report to show them in, with a region for each. It has no totals, as their sum would mean nothing.
    pub fn as_regions(&self) -> Report {
        let region = |(name, report): (&str, &Report)| Region {
            name: name.into(),
            calls: 1,
            events: [&report.events[..], &report.metrics].concat(),
            exclusive: Vec::new(),
            children: report.regions.clone(),
        };
        Report {
            target: Some(format!("{} benchmarks", self.0.len())),
            model: self.0.iter().find_map(|report| report.model.clone()),
            regions: self.iter().map(region).collect(),
            problems: self.problems(),
            ..Report::default()
        }
    }

    /// What went wrong: once if in all benchmarks, and otherwise with the name of each.
    pub fn problems(&self) -> Vec<String> {
        let is_common = |what: &&String| self.0.iter().all(|it| it.problems.contains(what));
        let mut all: Vec<_> =
            self.0.iter().take(1).flat_map(|it| &it.problems).filter(is_common).cloned().collect();
        let common = all.len();
        for (name, report) in self.iter() {
            let failure = report.exit.filter(|&exit| exit != 0);
            let failure = failure.map(|exit| format!("it failed with status {exit}"));
            for what in report.problems.iter().chain(&failure) {
                if !all[..common].contains(what) {
                    all.push(format!("{name}: {what}"));
                }
            }
        }
        all
    }
}

impl Report {
    /// The reports that it holds, or else itself.
    pub fn into_benchmarks(self) -> Vec<Self> {
        if self.benchmarks.is_empty() { vec![self] } else { self.benchmarks }
    }
}

/// The number by which the engine knows the run of the benchmark `name` that has so many `iterations`.
/// It is never 0.
pub fn benchmark_key(name: &str, iterations: u32) -> u64 {
    (hash(name.as_bytes()) ^ u64::from(iterations) << 1) | 1
}

fn json_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    Ok(files)
}

fn is_of_a_benchmark(file: &Path) -> bool {
    #[derive(Deserialize)]
    struct Heading {
        #[serde(rename = "benchmark")]
        _name: String,
    }
    Saved::read(file).and_then(|saved| saved.parse::<Heading>()).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suite(names: &[&str]) -> Suite {
        let named = |name: &&str| Report { benchmark: Some((*name).into()), ..Report::default() };
        Suite::new(names.iter().map(named))
    }

    fn names(folder: &Path) -> Vec<String> {
        let suite = Suite::load(folder).unwrap();
        let mut names: Vec<_> = suite.iter().map(|(name, _)| name.to_owned()).collect();
        names.sort();
        names
    }

    #[test]
    fn any_name_is_saved_inside_the_folder_and_comes_back() {
        let folder = tempfile::tempdir().unwrap();
        let (long, longer) = ("é".repeat(300), "é".repeat(301));
        let all = ["", "../up", "/root", "a/b", "a:b", "a_b", "line\nbreak", &long, &longer];
        suite(&all).save(folder.path()).unwrap();
        assert_eq!(names(folder.path()), all);
    }

    #[test]
    fn a_name_that_comes_again_gets_a_number() {
        let folder = tempfile::tempdir().unwrap();
        suite(&["a", "a", "a #2"]).save(folder.path()).unwrap();
        assert_eq!(names(folder.path()), ["a", "a #2", "a #2 #2"]);
    }

    #[test]
    fn a_new_run_replaces_the_benchmarks_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let package = folder.path().join("package.json");
        suite(&["gone", "kept"]).save(folder.path()).unwrap();
        fs::write(&package, "{}").unwrap();
        suite(&["kept", "package"]).save(folder.path()).unwrap();
        assert_eq!(fs::read_to_string(&package).unwrap(), "{}");
        fs::remove_file(package).unwrap();
        assert_eq!(names(folder.path()), ["kept", "package"]);
    }
}
