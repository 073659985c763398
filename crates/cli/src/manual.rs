//! The manual page and the shells' completions, made from the flags themselves.

use std::io::{self, Write};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::failure::Outcome;
use crate::output;

#[derive(clap::Args)]
#[command(
    after_help = "For bash:\n  hwtally completions bash > ~/.local/share/bash-completion/completions/hwtally"
)]
pub struct CompletionsArgs {
    /// The shell
    shell: Shell,
}

pub fn completions(args: &CompletionsArgs, mut program: Command) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, "hwtally", &mut script);
    output::print(&String::from_utf8_lossy(&script)).map(|()| 0)
}

/// One page, with a section for each sub-command.
pub fn page(program: Command) -> Outcome {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let top = Man::new(program.clone());
    let mut page = roff(&[&|to| top.render_title(to), &|to| top.render_name_section(to), &|to| {
        top.render_synopsis_section(to)
    }]);
    for command in program.get_subcommands() {
        let man = Man::new(command.clone());
        let sections = roff(&[
            &|to| man.render_description_section(to),
            &|to| man.render_synopsis_section(to),
            &|to| man.render_options_section(to),
            &|to| {
                command.get_after_help().map_or(Ok(()), |_| {
                    writeln!(to, ".PP\n.nf")
                        .and(man.render_extra_section(to))
                        .and(writeln!(to, ".fi"))
                })
            },
        ]);
        let sections = sections
            .replace(".SH DESCRIPTION\n", "")
            .replace(".SH EXTRA\n", "")
            .replace("\n.SH ", "\n.SS ");
        page += &format!(".SH \"HWTALLY {}\"\n{sections}", command.get_name().to_uppercase());
    }
    output::print(&(page + include_str!("manual.roff"))).map(|()| 0)
}

type Section<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

fn roff(sections: &[Section]) -> String {
    let mut text = Vec::new();
    sections.iter().try_for_each(|section| section(&mut text)).expect("writing to memory");
    String::from_utf8_lossy(&text).into_owned()
}
