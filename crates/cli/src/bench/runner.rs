//! Runs the commands of `hwtally bench`, and keeps what each run measured.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use hwtally::command::{Launch, Session};
use hwtally::{Builder, Counter, Machine, Target};
use hwtally_report::{Process, Record, Report, Scope, Source, Suite, combine};

use super::Args;
use super::job::Job;
use crate::failure::{Failure, in_words};
use crate::launch::{self, Ending, Running, Signals, Start};
use crate::show::bench::PEAK_MEMORY;

const TIMES: [&str; 3] = ["wall-time", "user-time", "system-time"];
const ON_A_PMU: &str = "cycles,instructions,branch-misses,cache-misses";
const IN_THE_ENGINE: &str = "instructions,branches,loads,stores";
/// So much of the end of a failing command's stderr is shown.
const ERROR_BYTES: i64 = 16 << 10;

const SMALL: &str = "its peak memory is at most what is shown, as Linux counts that of the process \
                     that hwtally starts it from";

/// Why the runs end early.
pub enum Stop {
    Interrupted(u8),
    Failed(Failure),
}

impl<T: Into<Failure>> From<T> for Stop {
    fn from(failure: T) -> Self {
        Self::Failed(failure.into())
    }
}

pub struct Runner<'a> {
    args: &'a Args,
    jobs: &'a [Job],
    signals: Signals,
    machine: Machine,
    events: Vec<&'a str>,
    /// The passes that run natively. If they start at 1, pass 0 is the engine's.
    native_passes: std::ops::Range<usize>,
    /// The records of the native runs, by round, job and pass. They wait in a file, since memory of
    /// ours would count towards the commands' peaks.
    timed: File,
    rounds: usize,
    /// The report of each job's run in the engine.
    counted: Vec<Report>,
}

impl<'a> Runner<'a> {
    pub fn new(args: &'a Args, jobs: &'a [Job]) -> Result<Self, Failure> {
        launch::open_files::raise_limit();
        #[cfg(target_os = "linux")]
        launch::memory::watch();
        let mut this = Self {
            args,
            jobs,
            signals: Signals::catch()?,
            machine: Machine::default(),
            events: Vec::new(),
            native_passes: 0..0,
            timed: tempfile::tempfile().map_err(no_scratch)?,
            rounds: 0,
            counted: Vec::new(),
        };
        let is_named =
            |time: &&str| args.event.iter().any(|list| list.split(',').any(|it| it == *time));
        this.events.extend(TIMES.into_iter().filter(|time| !is_named(time)));
        this.events.extend(args.event.iter().map(String::as_str));
        if args.event.is_empty() && args.metrics.lists.is_empty() {
            let is_emulated = hwtally_engine::PRESENT && this.builder().chooses_engine()?;
            this.events.push(if is_emulated { IN_THE_ENGINE } else { ON_A_PMU });
        }
        let first = this.counter(&jobs[0], 0)?;
        let engine = usize::from(first.uses_engine());
        this.native_passes = engine..first.passes().max(engine + 1);
        Ok(this)
    }

    fn builder(&self) -> Builder {
        let Args { source, cache, metrics, .. } = self.args;
        let builder = Counter::builder().machine(&self.machine).metrics(&metrics.lists);
        let builder = metrics.define(builder);
        cache.iter().fold(source.iter().copied().fold(builder, Builder::source), Builder::cache)
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn counter(&self, job: &Job, pass: usize) -> Result<Counter, Failure> {
        let mut launch = Launch::default();
        launch.repeatable = self.args.conditions.repeatable;
        #[cfg(target_os = "linux")]
        {
            launch.refusal = launch::privileged::refusal(&job.words[0], &self.args.conditions);
        }
        Ok(self.builder().target(Target::Children).launch(launch).pass(pass).build(&self.events)?)
    }

    pub fn warm_up(&self, job: &Job) -> Result<(), Stop> {
        self.prepare(job)?;
        self.run(&job.words, &job.name, None, || Ok(())).map(drop)
    }

    /// One round of native runs. It tells of each job as that starts.
    pub fn time_all(&mut self, tell: impl Fn(&Job)) -> Result<(), Stop> {
        let mut round = Vec::new();
        for job in self.jobs {
            tell(job);
            for pass in self.native_passes.clone() {
                round.push(self.measure(job, pass)?);
            }
        }
        let text = serde_json::to_vec(&round).expect("our keys are all strings");
        self.timed.write_all(&text).map_err(no_scratch)?;
        self.rounds += 1;
        Ok(())
    }

    /// The run of each job in the engine, if that has anything to count.
    pub fn count_all(&mut self, tell: impl Fn(&Job)) -> Result<(), Stop> {
        for job in self.jobs.iter().filter(|_| self.native_passes.start > 0) {
            tell(job);
            let report = self.measure(job, 0)?;
            self.counted.push(report);
        }
        Ok(())
    }

    fn prepare(&self, job: &Job) -> Result<(), Stop> {
        let Some(words) = &job.prepare else { return Ok(()) };
        self.run(words, &format!("--prepare {}", words[2].display()), None, || Ok(())).map(drop)
    }

    fn measure(&self, job: &Job, pass: usize) -> Result<Report, Stop> {
        self.prepare(job)?;
        let mut counter = self.counter(job, pass)?;
        let session = counter.session();
        let is_native = session.is_none();
        let ending = self.run(&job.words, &job.name, session, || counter.begin())?;
        let mut events = counter.end()?.into_records();

        let mut peak =
            Record::blank(PEAK_MEMORY, Source::Kernel, Scope::All).exact(ending.peak_memory);
        peak.unit = Some("bytes".into());
        #[cfg(target_os = "linux")]
        if ending.peak_memory <= launch::memory::inherited() {
            peak.caveat(hwtally::Caveat::Approximate);
        }
        let after_times = events.iter().take_while(|record| record.is_time()).count();
        events.insert(after_times, peak.perturbed_if(!is_native));
        Ok(Report {
            events,
            model: counter.model().map(Into::into),
            exit: Some(0),
            ..Report::default()
        })
    }

    /// Runs `words` to their end, just after `begin`. They are called `name` if they fail.
    fn run(
        &self,
        words: &[OsString],
        name: &str,
        session: Option<Arc<Session>>,
        begin: impl FnOnce() -> Result<(), hwtally::Error>,
    ) -> Result<Ending, Stop> {
        let errors = tempfile::tempfile().map_err(no_scratch)?;
        let null = || File::options().read(true).write(true).open("/dev/null");
        let [stdin, stdout, stderr] = [null(), null(), errors.try_clone()];
        let [stdin, stdout, stderr] = [stdin, stdout, stderr].map(|file| file.map_err(no_scratch));
        let streams = [stdin?, stdout?, stderr?].map(|file| Some(file.into()));
        let place = if session.is_some() { " in the counting engine" } else { "" };
        let start = Start { streams, session, has_own_memory: true };
        begin()?;
        let mut running = Running::start_with(words, &self.args.conditions, start, &self.signals)?;
        let ending = running.finish(&self.signals)?;
        match ending.exit {
            _ if running.was_interrupted() => Err(Stop::Interrupted(ending.exit.max(1))),
            0 => Ok(ending),
            exit => {
                // There is no other place to say that it cannot be shown.
                let _ = io::stderr().write_all(&end_of(errors));
                let message = format!("`{name}` failed with status {exit}{place}");
                let commands = &self.args.commands;
                let help = match commands.len() > 1 && !commands.iter().any(|it| it.contains(' ')) {
                    true => {
                        format!("if these words are one command, write '{}'", commands.join(" "))
                    }
                    false => "mend it, or end it with `|| true` if that is no failure".into(),
                };
                Err(Failure::new(exit, message, help).into())
            }
        }
    }

    /// A report for each job. `None` if no round was finished.
    pub fn finish(mut self) -> Result<Option<Suite>, Failure> {
        if self.rounds == 0 {
            return Ok(None);
        }
        self.timed.rewind().map_err(no_scratch)?;
        let rounds = serde_json::Deserializer::from_reader(BufReader::new(self.timed)).into_iter();
        let passes = self.native_passes.len();
        let mut runs = vec![Vec::new(); self.jobs.len() * passes];
        for round in rounds.take(self.rounds) {
            let round: Vec<Report> = round.map_err(|why| no_scratch(why.into()))?;
            runs.iter_mut().zip(round).for_each(|(runs, run)| runs.push(run));
        }
        let (mut means, mut counted) =
            (runs.into_iter().map(combine::mean), self.counted.into_iter());
        let report = |job: &Job| {
            let passes: Vec<_> = means.by_ref().take(passes).chain(counted.next()).collect();
            let model = passes.iter().find_map(|pass| pass.model.clone());
            let mut report = combine::join_passes(passes);
            let is_small = report.get(PEAK_MEMORY).is_some_and(|peak| !peak.caveats.is_empty());
            let elapsed = report.get(TIMES[0]).and_then(|time| time.value);
            Report {
                benchmark: Some(job.name.clone()),
                command: job.words.iter().map(|word| word.to_string_lossy().into()).collect(),
                environment: self.args.conditions.digests(),
                elapsed: elapsed.map_or(0, |time| time.as_f64() as u64),
                processes: vec![Process::this()],
                cpu_features: hwtally_report::cpu_features(),
                model,
                metrics: report.events.extract_if(.., |record| record.is_metric).collect(),
                problems: is_small.then(|| SMALL.into()).into_iter().collect(),
                ..report
            }
        };
        Ok(Some(Suite::new(self.jobs.iter().map(report))))
    }
}

fn end_of(mut file: File) -> Vec<u8> {
    let mut bytes = Vec::new();
    // What cannot be read is not shown.
    let start = file.seek(SeekFrom::End(-ERROR_BYTES)).or_else(|_| file.seek(SeekFrom::Start(0)));
    let _ = start.and_then(|_| file.read_to_end(&mut bytes));
    bytes
}

fn no_scratch(error: io::Error) -> Failure {
    let message = format!("cannot use a temporary file: {}", in_words(&error));
    Failure::own(message, "set TMPDIR to a folder that has room")
}
