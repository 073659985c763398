//! `--repeatable` and `--env`: the conditions under which a command runs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::builder::{OsStringValueParser, TypedValueParser};
use hwtally_report::environment::{DEFAULTS, digests, is_setting};

#[derive(clap::Args, Clone, Default)]
#[group(id = "conditions")]
pub struct Conditions {
    /// Fix the address layout and the seeds of hashes, and keep only the variables that choose the program and its settings
    #[arg(long)]
    pub repeatable: bool,
    /// Set a variable for the command; with no VALUE, have --repeatable keep it
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable_parser())]
    pub env: Vec<Variable>,
    /// A repeatable run keeps every variable, as one may in which only parts are counted.
    #[arg(skip)]
    pub keeps_all: bool,
    /// It goes on where addresses cannot be fixed.
    #[arg(skip)]
    pub accepts_any_layout: bool,
}

/// A name, and a value unless it is to be ours.
#[derive(Clone)]
pub struct Variable(OsString, Option<OsString>);

pub fn variable_parser() -> impl TypedValueParser<Value = Variable> {
    OsStringValueParser::new().try_map(|text| {
        let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = parts.next().filter(|name| !name.is_empty()).ok_or("the name is empty")?;
        Ok::<_, &str>(Variable(name.into(), parts.next().map(Into::into)))
    })
}

type Variables = BTreeMap<OsString, OsString>;

impl Conditions {
    /// The command's environment, unless that is ours.
    pub fn environment(&self) -> Option<Variables> {
        if !self.repeatable && self.env.is_empty() {
            return None;
        }
        let defaults = DEFAULTS.iter().filter(|_| self.repeatable);
        let defaults = defaults.map(|&(name, value)| (name.into(), value.into()));
        let is_kept = |name: &OsStr| !self.repeatable || self.keeps_all || self.matters(name);
        let kept = std::env::vars_os().filter(|(name, _)| is_kept(name));
        let given = self.env.iter().cloned().filter_map(|it| Some((it.0, it.1?)));
        Some(defaults.chain(kept).chain(given).collect())
    }

    /// What a report records of that.
    pub fn digests(&self) -> Option<BTreeMap<String, String>> {
        Some(digests(self.environment()?.iter().filter(|(name, _)| self.matters(name))))
    }

    fn matters(&self, name: &OsStr) -> bool {
        is_setting(name) || self.env.iter().any(|variable| variable.0 == name)
    }
}
