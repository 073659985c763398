//! `-D` and `--control`: when, within a run, counting is enabled.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use clap::value_parser;
use hwtally_report::Report;
use hwtally_report::text::{grouped, printable};

use super::Counters;
use super::control::{Address, Control, Request};
use crate::failure::Failure;
use crate::output;

#[derive(clap::Args, Default)]
#[group(id = "phases")]
pub struct Args {
    /// Start to count after MS milliseconds, or with -1 when --control says so
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(i32).range(-1..), help_heading = "Only a phase")]
    delay: Option<i32>,
    /// Obey the commands `enable` and `disable` on the FIFO CTL, and answer `ack` on ACK; or fd:CTL[,ACK]
    #[arg(long, value_name = "fifo:CTL[,ACK]", value_parser = Address::parse)]
    #[arg(help_heading = "Only a phase")]
    control: Option<Address>,
}

impl Args {
    /// Whether counting may be disabled for a part of a run.
    pub fn are_wanted(&self) -> bool {
        !self.starts_enabled() || self.control.is_some()
    }

    pub fn starts_enabled(&self) -> bool {
        self.delay.unwrap_or(0) == 0
    }

    /// Whether the clock decides when counting starts.
    pub fn have_timer(&self) -> bool {
        self.delay > Some(0)
    }

    /// The part of a run that is counted, in words, unless that is all of it.
    fn in_words(&self) -> Option<String> {
        match (self.delay, &self.control) {
            (Some(delay @ 1..), None) => Some(format!("after the first {} ms", grouped(delay))),
            _ => self.are_wanted().then(|| "while enabled".into()),
        }
    }
}

/// Decides on the switches of every run.
pub struct Phases<'a> {
    args: &'a super::Args,
    control: Option<Control>,
    /// When `-D` enables counting, unless a command has come first.
    timer: Option<Instant>,
    /// The first command that was not understood.
    unknown: Option<String>,
}

impl<'a> Phases<'a> {
    pub fn new(args: &'a super::Args) -> Result<Self, Failure> {
        let control = args.phases.control.as_ref().map(Control::open).transpose()?;
        Ok(Self { args, control, timer: None, unknown: None })
    }

    /// Call it once the command has been started.
    pub fn begin_run(&mut self) {
        let delay = self.args.phases.delay.filter(|&delay| delay > 0);
        self.timer = delay.map(|delay| Instant::now() + Duration::from_millis(delay as u64));
    }

    /// There is something to [attend](Self::attend) to at this time, or when this is readable.
    pub fn alarms(&self) -> (Option<Instant>, Option<BorrowedFd<'_>>) {
        (self.timer, self.control.as_ref().and_then(Control::descriptor))
    }

    /// Does what is due. After each switch it calls `on_switch`, and only then acknowledges it.
    pub fn attend(
        &mut self,
        counters: &mut Counters,
        mut on_switch: impl FnMut(&Counters),
    ) -> Result<(), Failure> {
        let mut switch = |counters: &mut Counters, is_enabled, is_awaited| {
            if counters.is_enabled() != is_enabled {
                counters.switch(is_enabled, is_awaited)?;
                on_switch(counters);
            }
            Ok::<_, Failure>(())
        };
        if self.timer.take_if(|timer| Instant::now() >= *timer).is_some() {
            switch(counters, true, false)?;
        }
        let Some(control) = &mut self.control else { return Ok(()) };
        for request in control.receive() {
            let wanted = match request {
                Request::Switch { is_enabled, event: None } => Some(is_enabled),
                Request::Switch { is_enabled, event: Some(name) } => {
                    let names = counters.names();
                    if !names.contains(&name) {
                        self.unknown.get_or_insert(name);
                        None
                    } else if names.len() > 1 {
                        counters.set_apart(name);
                        None
                    } else {
                        Some(is_enabled)
                    }
                }
                // It ends the recording of `perf record`, and means nothing to `perf stat`.
                Request::Stop => self.args.profile.is_some().then_some(false),
                Request::ListEvents => {
                    counters.names().iter().for_each(|name| output::note(printable(name)));
                    None
                }
                Request::Ping => None,
                Request::Unknown(text) => {
                    self.unknown.get_or_insert(text);
                    continue;
                }
            };
            if let Some(is_enabled) = wanted {
                self.timer = None;
                switch(counters, is_enabled, control.acknowledges())?;
            }
            control.acknowledge();
        }
        Ok(())
    }

    /// Completes the `report` of a run. Commands that came too late for it are not for the next.
    pub fn end_run(&mut self, report: &mut Report) {
        if let Some(control) = &mut self.control {
            let late = control.receive().into_iter();
            late.filter(|request| !matches!(request, Request::Unknown(_)))
                .for_each(|_| control.acknowledge());
        }
        let Self { args, .. } = self;
        let inside = (!args.only.is_empty())
            .then(|| format!("{}{}", crate::show::INSIDE, args.only.join(" or ")));
        let phases = inside.into_iter().chain(args.phases.in_words());
        report.phase = phases.reduce(|inside, phase| format!("{inside}, {phase}"));
        report.problems.extend(self.unknown.take().map(|text| {
            format!(
                "--control ignored `{text}`, which is no command or event; send enable or disable"
            )
        }));
    }
}
