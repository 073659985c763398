//! `hwtally stat`: counts events while a command runs, or until told to stop.

mod args;
mod cgroups;
mod control;
mod counters;
mod functions;
mod hooks;
mod method;
mod order;
mod output_file;
mod part;
mod per_core;
mod perf_flags;
mod perf_layout;
mod perf_metrics;
mod phases;
pub mod profile;
mod regions;
mod render;
mod repeat;
mod sink;
pub mod suite;
mod switches;
mod thresholds;
mod topology;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use hwtally_report::{Interval, Process, Report, combine};
use indicatif::{ProgressBar, ProgressStyle};

use crate::failure::{Failure, Outcome};
use crate::launch::{Ending, Input, Running, Signals};
use crate::output::{self, Format};
use crate::show;
pub use args::{Args, source_parser};
use counters::Counters;
use functions::Attribution;
use phases::Phases;
use regions::Regions;
use sink::Sink;

const OUTLIVED: &str = "the command left a process running, whose further work is in no count; \
                        have the command wait for it";

const OTHER_ENDING: &str = "the native run of --rerun ended otherwise than the counted one, and so \
                            supplies nothing; have the command do the same each time";

pub fn run(args: &Args) -> Outcome {
    if args.repeat != 1 && args.interval_print.is_some() {
        return Err(Failure::usage("-r and -I do not go together", "drop one of them"));
    }
    if args.view.needs_functions() && args.by.is_none() {
        let message = "--top, --focus and the filters choose among counts by function";
        return Err(Failure::usage(message, "add --by function, or use hwtally profile"));
    }
    args.choose_method()?;
    let phases = Phases::new(args)?;
    let signals = Signals::catch()?;
    // A bad event or target must be found before the output file is touched.
    let mut counters = Counters::open(args, 0)?;
    let has_native_passes = counters.session().is_some() && counters.passes(args) > 1;
    if has_native_passes && args.phases.have_timer() {
        let message = "-D goes by the clock, so the native run of --rerun would time other work than the engine counted";
        return Err(Failure::usage(message, "mark the phase with -D -1 and --control"));
    }
    let profile = Attribution::new(args)?;
    let sink = Sink::open(args)?;
    let files = args.profile.as_ref().map(profile::Files::open).transpose()?;
    let input = Input::new(args.repeat != 1 || counters.passes(args) > 1)?;
    let mut series =
        Series { args, has_native_passes, signals, phases, profile, sink, input, failure: None };
    let progress = (args.repeat > 1).then(|| progress_bar(args.repeat));

    let mut runs = Vec::new();
    let cut_short = loop {
        let (report, cut_short) = match series.run_passes(counters) {
            Ok(run) => run,
            Err(failure) if runs.is_empty() => return Err(failure),
            // The runs so far are still reported.
            Err(failure) => {
                series.failure = Some(failure);
                break false;
            }
        };
        if args.repeat == 0
            && let Some(earlier) = runs.pop()
        {
            series.sink.write(&render::report(args, &earlier));
        }
        runs.push(report);
        progress.iter().for_each(|bar| bar.inc(1));
        if cut_short || series.failure.is_some() || runs.len() == args.repeat as usize {
            break cut_short;
        }
        // Fresh counters leave out what an earlier run left running.
        counters = Counters::open(args, 0)?;
    };
    let Series { profile, mut sink, input, failure, .. } = series;
    let times = if args.perf.table { render::times(&runs) } else { String::new() };
    progress.iter().for_each(ProgressBar::finish_and_clear);

    let mut report = Report {
        processes: vec![Process::this()],
        cpu_features: hwtally_report::cpu_features(),
        ..repeat::summarise(runs, cut_short)
    };
    report.metrics = report.events.extract_if(.., |record| record.is_metric).collect();
    let profiled = profile.map_or(Ok(()), |profile| profile.finish(&mut report));
    // A name that matches nothing must not cost the whole measurement.
    let shown = args.view.select(&report, args.format() == Format::Table);
    sink.write(&(render::report(args, shown.as_deref().unwrap_or(&report)) + &times));
    let profiled = profiled.and(shown.map(drop));
    if args.uses_perf_layout() {
        sink.aside(&(perf_layout::notes(args, &show::totals(&report)) + &show::regions(&report)));
    }
    let exit = report.exit.unwrap_or_default();
    let saved = files.map_or(Ok(()), |files| files.write(report));
    sink.finish().and(profiled).and(saved).and(input.finish()).and(failure.map_or(Ok(exit), Err))
}

/// Waits for the command, if there is one. Other targets are left to run.
fn wait_for_command(running: &mut Running, signals: &Signals) -> Result<Ending, Failure> {
    match running {
        Running::Command { .. } => running.finish(signals),
        Running::Watching { .. } => Ok(Ending { exit: 0, by_signal: false, peak_memory: 0 }),
    }
}

/// With no command and no output until the end, a terminal would seem to hang.
fn announce_wait(args: &Args) {
    let ends_by_itself = args.interval_print.is_some() || args.perf.timeout.is_some();
    if io::stderr().is_terminal() && !ends_by_itself && !args.perf.quiet {
        let verb = if args.is_sampled() { "sampling" } else { "counting" };
        let target = args.target_in_words().unwrap_or_default();
        output::note(format_args!("{verb} {target}; press Ctrl-C for the report"));
    }
}

fn progress_bar(runs: u32) -> ProgressBar {
    let style = ProgressStyle::with_template("{pos}/{len} runs {bar:30} {eta} left");
    let bar = ProgressBar::new(runs.into()).with_style(style.expect("a sound template"));
    bar.tick();
    bar
}

/// What lasts from one run of the command to the next.
struct Series<'a> {
    args: &'a Args,
    /// The first pass runs in the engine, and others follow.
    has_native_passes: bool,
    signals: Signals,
    profile: Option<Attribution>,
    phases: Phases<'a>,
    sink: Sink,
    input: Input,
    /// What ended the series early, and leaves its report whole.
    failure: Option<Failure>,
}

impl Series<'_> {
    /// Runs the command once, or with `--rerun` once for each pass. Also tells whether that was cut
    /// short, so that no run may follow.
    fn run_passes(&mut self, mut counters: Counters) -> Result<(Report, bool), Failure> {
        let (passes, mut reports) = (counters.passes(self.args), Vec::<Report>::new());
        loop {
            if self.args.perf.pre.is_some() || self.args.perf.sync {
                // It would inherit the counters.
                drop(counters);
                hooks::before(self.args, &self.signals)?;
                counters = Counters::open(self.args, reports.len())?;
            }
            let (mut report, ending) = self.run_once(counters)?;
            self.failure = hooks::after(self.args, &self.signals).err();
            if let Some(first) = reports.first_mut().filter(|_| self.has_native_passes) {
                if first.exit != report.exit {
                    first.problems.push(OTHER_ENDING.into());
                    report = Report { exit: report.exit, ..Report::default() };
                } else if self.input.is_repeatable() {
                    first.elapsed = report.elapsed;
                }
            }
            if self.input.is_repeatable() || reports.is_empty() {
                reports.push(report);
            }
            let cut_short = ending.by_signal || !self.input.is_repeatable();
            if cut_short || self.failure.is_some() || reports.len() == passes {
                return Ok((combine::join_passes(reports), cut_short));
            }
            counters = Counters::open(self.args, reports.len())?;
        }
    }

    fn run_once(&mut self, mut counters: Counters) -> Result<(Report, Ending), Failure> {
        let Self { args, has_native_passes, signals, phases, profile, sink, input, .. } = self;
        let mut profile = profile.as_mut().filter(|_| counters.pass() == 0);
        let model = counters.model().filter(|_| !args.counts_first_thread());
        let period = args.interval_print.map(|ms| Duration::from_millis(ms.into()));
        let mut intervals: Vec<Interval> = Vec::new();
        let mut previous = 0;

        let pass = has_native_passes.then_some(counters.pass());
        let regions = Regions::expect(
            args,
            counters.session().is_some() && !args.counts_first_thread(),
            pass,
        );
        let stdin = input.begin_run()?;
        profile.iter_mut().try_for_each(|profile| profile.watch(args, &counters))?;
        let start = Instant::now();
        counters.begin(&args.phases)?;
        let mut running = match args.command.is_empty() {
            true => {
                announce_wait(args);
                Running::watch(&args.pid, &args.tid)
            }
            false if args.counts_first_thread() => {
                drop(counters);
                let attach = |pid| {
                    let mut counters = Counters::open_on(args, pid)?;
                    counters.begin(&args.phases).map(|()| counters)
                };
                let running;
                (running, counters) =
                    Running::start_held(&args.command, &args.conditions, stdin, signals, attach)?;
                running
            }
            false => {
                Running::start(&args.command, &args.conditions, stdin, counters.session(), signals)?
            }
        };
        phases.begin_run();
        let mut end_interval = |counters: &Counters| {
            if period.is_some() {
                let time = start.elapsed().as_nanos() as u64;
                let (events, threads) = counters.since_last_read();
                let interval = Interval { time, elapsed: time - previous, events, threads };
                match render::interval(args, &interval, previous == 0, model.is_none()) {
                    Some(text) => sink.write(&text),
                    None => intervals.push(interval),
                }
                previous = time;
            }
        };
        // Ticks keep to multiples of the period, however long the writing takes.
        let next_tick = || {
            let period = period?;
            Some(start + period.mul_f64(start.elapsed().div_duration_f64(period).floor() + 1.0))
        };
        let mut tick = next_tick();
        let mut ticks = 0;
        let timeout = args.perf.timeout.map(|ms| start + Duration::from_millis(ms.into()));
        let mut timed_out = false;
        let ending = loop {
            let (timer, commands) = phases.alarms();
            let alarm = tick.into_iter().chain(timer).chain(timeout).min();
            let mut ending = running.wait(signals, alarm, commands)?;
            if ending.is_none() && timeout.is_some_and(|timeout| Instant::now() >= timeout) {
                timed_out = true;
                running.terminate();
                let own = wait_for_command(&mut running, signals)?;
                let stopped = Ending { exit: 0, by_signal: running.was_interrupted(), ..own };
                ending = Some(if own.exit == 128 + libc::SIGTERM as u8 { stopped } else { own });
            }
            if ending.is_some() || tick.is_some_and(|tick| Instant::now() >= tick) {
                counters.read(ending.is_some())?;
                end_interval(&counters);
                tick = next_tick();
                ticks += 1;
                if ending.is_none() && args.perf.interval_count == Some(ticks) {
                    break wait_for_command(&mut running, signals)?;
                }
            }
            match ending {
                Some(ending) => break ending,
                None => phases.attend(&mut counters, &mut end_interval)?,
            }
        };

        input.end_run();
        let (events, threads) = counters.totals();
        let command = args.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let (target, exit) = (args.target_in_words(), Some(ending.exit));
        let mut report = Report {
            command,
            environment: args.conditions.digests(),
            target,
            exit,
            elapsed: if model.is_some() { 0 } else { counters.elapsed() },
            model,
            events,
            threads,
            intervals,
            ..Report::default()
        };
        profile.iter_mut().try_for_each(|profile| profile.add(&counters, &mut report))?;
        phases.end_run(&mut report);
        if timed_out || args.perf.interval_count == Some(ticks) {
            let end = if timed_out { "until the timeout" } else { "until the last interval" };
            report.phase = Some(report.phase.map_or(end.into(), |phase| format!("{phase}, {end}")));
        }
        if hwtally::command::was_outlived(counters.latest()) {
            report.problems.push(OUTLIVED.into());
        }
        regions.into_iter().for_each(|regions| regions.collect(&mut report));
        Ok((report, ending))
    }
}
