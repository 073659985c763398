//! The flags that go by their place among those of `-e`: `--filter` and `-G`.

use clap::{ArgMatches, Command, FromArgMatches};
use hwtally::catalog::split_list;
use hwtally::command::with_filter;

use super::Args;
use crate::failure::Failure;

/// Where each value of these flags stands in the command line.
#[derive(Default)]
pub struct Order {
    events: Vec<usize>,
    filters: Vec<usize>,
    cgroups: Vec<usize>,
}

impl FromArgMatches for Order {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let places = |flag| matches.indices_of(flag).into_iter().flatten().collect();
        Ok(Self { events: places("event"), filters: places("filter"), cgroups: places("cgroup") })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|order| *self = order)
    }
}

impl clap::Args for Order {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl Order {
    fn lists_before(&self, place: usize) -> usize {
        self.events.partition_point(|&list| list < place)
    }
}

impl Args {
    /// Puts each filter into the terms of the events of the `-e` before it.
    pub(super) fn attach_filters(&mut self) -> Result<(), Failure> {
        for (&place, filter) in self.order.filters.iter().zip(&self.perf.filter) {
            let list = self.order.lists_before(place).checked_sub(1).ok_or_else(|| {
                Failure::usage("--filter follows no event", "put it after the -e of a tracepoint")
            })?;
            self.event[list] = with_filter(&self.event[list], filter)?;
        }
        Ok(())
    }

    /// Names a cgroup for each event, if `-G` stands between lists of them. It is for those before
    /// it, and the last are counted in all tasks.
    pub(super) fn spread_cgroups(&mut self) -> Result<(), Failure> {
        let places = self.order.cgroups.iter().map(|&place| self.order.lists_before(place));
        let given: Vec<_> = places.zip(&self.cgroup).collect();
        if !given.first().is_some_and(|(lists, _)| (1..self.event.len()).contains(lists)) {
            return Ok(());
        }
        let events_in = |lists: &[String]| {
            let count = |list: &String| Ok(split_list(list)?.iter().map(|it| it.1).sum::<usize>());
            lists.iter().map(count).sum::<Result<usize, Failure>>()
        };
        let mut names = Vec::new();
        for flag in given.chunk_by(|a, b| a.0 == b.0) {
            names.extend(flag.iter().map(|&(_, name)| name.clone()));
            if let [(lists, only)] = *flag {
                names.resize(events_in(&self.event[..lists])?.max(names.len()), only.clone());
            }
        }
        names.resize(events_in(&self.event)?.max(names.len()), String::new());
        self.cgroup = names;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::Args as _;

    use super::*;

    #[test]
    fn a_cgroup_is_for_the_events_before_it() {
        for (flags, expected) in [
            ("-e cs,faults -G x -a -e cpu-clock", "x,x,"),
            ("-e cs -G x -e {cs,faults} -G y", "x,y,y"),
            ("-e cs -e faults -G x,y -e cs", "x,y,"),
            ("-e cs -e faults -G x", "x"),
            ("-G x -e cs -e faults", "x"),
        ] {
            let command = Args::augment_args(Command::new("stat")).no_binary_name(true);
            let mut args =
                Args::from_arg_matches(&command.get_matches_from(flags.split(' '))).unwrap();
            assert!(args.spread_cgroups().is_ok());
            assert_eq!(args.cgroup.join(","), expected, "{flags}");
        }
    }
}
