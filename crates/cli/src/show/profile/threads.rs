//! A profile's processes and threads.

use hwtally_report::profile::Thread;
use hwtally_report::profile::names::file_name;

use super::cells::Cells;

/// So many of the costliest threads show their hot paths, with so many rows.
const MOST_PATHS: usize = 8;
const PATH_ROWS: usize = 8;

fn id(id: u32) -> String {
    if id == 0 { String::new() } else { id.to_string() }
}

fn part(thread: &Thread) -> String {
    thread.part.clone().unwrap_or_default()
}

/// Empty if there is only one.
pub fn processes(cells: &Cells) -> String {
    let all = cells.profile.by_process();
    if all.len() < 2 {
        return String::new();
    }
    let (shown, rest) = cells.costliest(all, |(_, cost)| cost);
    let mut table = cells.table(&["pid"], &["program", ""]);
    for (thread, cost) in shown {
        let program = if thread.program.is_empty() { &thread.name } else { &thread.program };
        table.row(cells.numbers(&cost).chain([
            id(thread.pid),
            file_name(program).into(),
            part(thread),
        ]));
    }
    cells.add_rest(&mut table, rest, 1);
    format!("\nprocesses\n{table}")
}

/// Every thread, and the hot paths of the costliest.
pub fn render(cells: &Cells) -> String {
    let Cells { profile, top, .. } = cells;
    let every = Cells { top: top.or(Some(usize::MAX)), ..cells.clone() };
    let (shown, rest) = every.costliest(profile.by_thread(), |(_, cost)| cost);
    let mut table = cells.table(&["pid", "tid"], &["thread", "program", ""]);
    for (thread @ Thread { pid, tid, name, program, .. }, cost) in &shown {
        let words = [id(*pid), id(*tid), name.clone(), file_name(program).into(), part(thread)];
        table.row(cells.numbers(cost).chain(words));
    }
    cells.add_rest(&mut table, rest, 2);

    let path = |(thread, _): &(&Thread, _)| {
        let alone = profile.of_thread(thread);
        let whose = thread.part.as_ref().map(|part| format!(" of {part}")).unwrap_or_default();
        let title = format!("hot path of thread {} ({}){whose}", thread.tid, thread.name);
        Some(super::hot_path(&Cells::new(&alone, None)?, &title, PATH_ROWS))
    };
    let paths =
        shown.iter().take(top.unwrap_or(MOST_PATHS)).filter(|_| profile.threads().len() > 1);
    format!("\nthreads\n{table}") + &paths.filter_map(path).collect::<String>()
}
