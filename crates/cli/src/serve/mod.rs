//! `hwtally serve`: exports counters and metrics to Prometheus.

mod cgroups;
mod exposition;
mod fleet;
mod http;
mod server;
mod subject;
mod watch;

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::time::{Duration, Instant};

use hwtally_report::text::printable;

use crate::cpu_list::{CpuList, cpu_list};
use crate::failure::{Failure, Outcome, in_words};
use crate::metrics::Metrics;
use fleet::Fleet;
use http::{Page, Response};
use server::Server;

/// How soon a new cgroup or CPU is noticed when nobody scrapes.
const SURVEY_PERIOD: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Events to count, with commas between [default: the kernel's and the PMU's commonest, and ipc]
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    #[command(flatten)]
    metrics: Metrics,
    /// Where to listen: an address and port, or a port on loopback
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9742", value_parser = address)]
    listen: SocketAddr,

    /// Count each CPU; this is the default
    #[arg(short, long, help_heading = "Targets")]
    all_cpus: bool,
    /// Count each of these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = cpu_list, help_heading = "Targets")]
    #[arg(conflicts_with = "all_cpus")]
    cpu: Option<CpuList>,
    /// Count each cgroup that matches, now or later, such as 'system.slice/*.service'
    #[arg(short = 'G', long, value_name = "PATTERN", help_heading = "Targets")]
    #[arg(value_delimiter = ',')]
    cgroup: Vec<String>,
    /// Count each of these processes, until it ends
    #[arg(short, long, value_delimiter = ',', help_heading = "Targets")]
    pid: Vec<u32>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse::<u16>().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let address = on_loopback.or_else(|| text.to_socket_addrs().ok()?.next());
    address.ok_or("write a port, or an address and port such as 127.0.0.1:9742 or [::]:9742")
}

pub fn run(args: &Args) -> Outcome {
    let mut fleet = Fleet::open(args)?;
    let listener = TcpListener::bind(args.listen).map_err(|error| {
        let message = format!("cannot listen on {}: {}", args.listen, in_words(&error));
        Failure::usage(message, "choose another address or port with --listen")
    })?;
    let broken = |error| Failure::own(format!("cannot serve: {}", in_words(&error)), "start again");
    let address = listener.local_addr().map_err(broken)?;
    let mut server = Server::new(listener).map_err(broken)?;
    log(&format!("serving http://{address}/metrics"));
    loop {
        let next_survey = Instant::now() + SURVEY_PERIOD;
        while Instant::now() < next_survey {
            server.turn(next_survey, |page| respond(&mut fleet, page)).map_err(broken)?;
        }
        fleet.survey();
    }
}

fn respond(fleet: &mut Fleet, page: Page) -> Response {
    fleet.survey();
    fleet.read();
    match page {
        Page::Metrics => Response::ok(exposition::CONTENT_TYPE, &exposition::text(fleet.watches())),
        Page::Status => Response::ok(http::PLAIN, &fleet.status()),
    }
}

/// A log that nobody reads any more must not stop the server.
fn log(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches};

    use super::*;

    #[test]
    fn it_listens_on_loopback_unless_told_otherwise() {
        let listen = |words: &str| {
            let command = Args::augment_args(clap::Command::new("serve"));
            let matches = command.try_get_matches_from(words.split(' ')).ok()?;
            Some(Args::from_arg_matches(&matches).unwrap().listen.to_string())
        };
        assert_eq!(listen("serve").unwrap(), "127.0.0.1:9742");
        assert_eq!(listen("serve --listen 80").unwrap(), "127.0.0.1:80");
        assert_eq!(listen("serve --listen [::]:80").unwrap(), "[::]:80");
        assert_eq!(listen("serve --listen 127.0.0.1"), None);
    }
}
