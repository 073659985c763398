//! The flags that choose what is shown of a profile, for `profile`, `report` and `stat --by` alike.

use std::borrow::Cow;

use clap::builder::{NonEmptyStringValueParser, RangedU64ValueParser};
use hwtally_report::profile::{Filter, FilterError};
use hwtally_report::{Profile, Report};

use crate::failure::Failure;

#[derive(clap::Args, Default)]
#[command(about = None, long_about = None)]
pub struct View {
    /// Give the counts of each thread too
    #[arg(long)]
    pub per_thread: bool,
    /// Show N functions or lines in each table
    #[arg(long, value_name = "N", help_heading = "Views")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub top: Option<usize>,
    /// Show one function, with its callers and callees
    #[arg(long, value_name = "FUNCTION", help_heading = "Views")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub focus: Option<String>,
    /// Keep only the counts of this function and of all that it calls
    #[arg(long, value_name = "FUNCTION", help_heading = "Views")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    function: Vec<String>,
    /// Keep only the counts of the code in this program or library
    #[arg(long, value_name = "FILE", help_heading = "Views")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    object: Vec<String>,
    /// Keep only the counts of this thread
    #[arg(long, value_name = "ID|NAME", help_heading = "Views")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    thread: Vec<String>,
    /// Keep only the counts of this process, or of a rank such as 'rank 3'
    #[arg(long, value_name = "ID|PROGRAM", help_heading = "Views")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    process: Vec<String>,
}

impl View {
    fn filter(&self) -> Filter {
        Filter {
            functions: self.function.clone(),
            objects: self.object.clone(),
            threads: self.thread.clone(),
            processes: self.process.clone(),
        }
    }

    /// Whether any flag needs counts by function.
    pub fn needs_functions(&self) -> bool {
        self.top.is_some() || self.focus.is_some() || self.filter() != Filter::default()
    }

    /// Whether any flag needs them by thread and call stack.
    pub fn needs_stacks(&self) -> bool {
        let lists = [&self.function, &self.thread, &self.process];
        self.focus.is_some() || lists.iter().any(|names| !names.is_empty())
    }

    /// `report` with only the part of its profile that the flags keep. Only a table can show a
    /// focus; in any other form it is one more filter.
    pub fn select<'a>(
        &self,
        report: &'a Report,
        is_table: bool,
    ) -> Result<Cow<'a, Report>, Failure> {
        let mut report = Cow::Borrowed(report);
        if !self.needs_functions() {
            return Ok(report);
        }
        if report.profile.is_none() {
            report.to_mut().migrate();
        }
        let mut profile = report.profile.as_ref().map(Cow::Borrowed).ok_or_else(no_functions)?;
        let focus = Filter { functions: Vec::from_iter(self.focus.clone()), ..Filter::default() };
        for filter in [self.filter()].into_iter().chain((!is_table).then_some(focus)) {
            if filter != Filter::default() {
                profile = Cow::Owned(profile.filtered(&filter)?);
            }
        }
        if let Some(focus) = &self.focus {
            profile.find(focus).map_err(FilterError::from)?;
        }
        if let Cow::Owned(part) = profile {
            set_profile(report.to_mut(), part);
        }
        Ok(report)
    }
}

/// Leaves only these events and metrics in the profile of `report`. The first ranks the tables.
pub fn choose_events(report: &mut Report, names: &[String]) -> Result<(), Failure> {
    report.migrate();
    let profile = report.profile.take().ok_or_else(no_functions)?;
    set_profile(report, profile.with_measures(names)?);
    Ok(())
}

/// Keeps any list of functions in step with the profile.
fn set_profile(report: &mut Report, profile: Profile) {
    let listed = &mut report.functions;
    if !listed.is_empty() {
        *listed = profile.function_list(listed.iter().any(|function| !function.lines.is_empty()));
    }
    report.profile = Some(profile);
}

fn no_functions() -> Failure {
    Failure::usage(
        "there are no counts by function to choose from",
        "measure with hwtally profile, or with hwtally stat --by function",
    )
}

impl From<FilterError> for Failure {
    fn from(error: FilterError) -> Self {
        Self::usage(error.message, error.help)
    }
}
