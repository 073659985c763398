//! A limit, as `--limit` writes it.

use std::str::FromStr;

use hwtally_report::Report;

#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    /// `NAME`, `NAME@PATH` or `NAME@*`. Names may hold any character, so it is never taken apart.
    pub subject: String,
    /// Negative, or minus zero, for a limit on a fall.
    pub percent: f64,
}

impl Limit {
    /// Whether it is on the value `name`, in the region at `path` or among the totals.
    pub fn is_on(&self, name: &str, path: &[&str]) -> bool {
        match self.subject.strip_prefix(name) {
            None => false,
            Some(rest) if path.is_empty() => rest.is_empty(),
            Some(rest) => rest.strip_prefix('@').is_some_and(|r| r == "*" || r == path.join("/")),
        }
    }

    pub fn is_on_every_region(&self) -> bool {
        self.subject.ends_with("@*")
    }

    /// What it means for the `reports` of the benchmark `name`. In a suite a path starts with the
    /// name of a benchmark, or with the start of some and a star; with none, it is on the totals of all.
    pub fn in_benchmark<'a>(
        &self,
        name: &str,
        reports: impl Iterator<Item = &'a Report> + Clone,
    ) -> Vec<Self> {
        let on = |subject: String| Self { subject, percent: self.percent };
        let mut values =
            reports.clone().flat_map(|report| report.events.iter().chain(&report.metrics));
        let parts = values.find_map(|it| {
            Some((&it.name, self.subject.strip_prefix(&it.name)?.strip_prefix('@')?))
        });
        let Some((value, path)) = parts else {
            // A benchmark that lacks the value must not pass for that.
            let subject = self
                .subject
                .strip_suffix("@*")
                .or(Some(&self.subject).filter(|it| !it.contains('@')).map(|it| &it[..]));
            return Vec::from_iter(subject.map(|subject| on(subject.into())));
        };
        if path == name {
            return vec![on(value.clone())];
        }
        if path.strip_suffix('*').is_some_and(|start| name.starts_with(start)) {
            let has_regions = reports.take(1).any(|report| !report.regions.is_empty());
            let regions = has_regions.then(|| on(format!("{value}@*")));
            return [on(value.clone())].into_iter().chain(regions).collect();
        }
        let within = path.strip_prefix(name).and_then(|rest| rest.strip_prefix('/'));
        let has_regions = reports.into_iter().any(|report| !report.regions.is_empty());
        Vec::from_iter(within.filter(|_| has_regions).map(|within| on(format!("{value}@{within}"))))
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once('=').filter(|(subject, _)| !subject.trim().is_empty());
        let (subject, amount) = parts.ok_or("write it like instructions=1%")?;
        let number = amount.trim().trim_end_matches('%').trim_end();
        let percent = number.parse::<f64>().ok().filter(|percent| percent.is_finite());
        let percent = percent.ok_or("write the percentage like 1%, 0.5% or -2%")?;
        if !amount.trim_end().ends_with('%') {
            return Err(format!("a limit is a percentage: write {number}% if that is meant"));
        }
        Ok(Self { subject: subject.trim().to_owned(), percent })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_hold_the_characters_of_the_syntax() {
        let limit: Limit = "cpu/event=0xc0/@a=b/c@d = 0.5 %".parse().unwrap();
        assert_eq!(limit.percent, 0.5);
        assert!(limit.is_on("cpu/event=0xc0/", &["a=b", "c@d"]));
        assert!(!limit.is_on("cpu/event=0xc0/", &["a=b"]) && !limit.is_on("cpu/event=0xc0/", &[]));
    }

    #[test]
    fn what_is_no_percentage_is_refused() {
        for bad in ["x", "=1%", "x=", "x=%", "x=1", "x=1,5%", "x=NaN%", "x=inf%", "x=1%%y"] {
            assert!(bad.parse::<Limit>().is_err(), "{bad}");
        }
    }
}
