//! The commands of `hwtally bench`, from their text to their words.

use std::ffi::OsString;

use hwtally_report::text::printable;

use crate::show::bench::SHELL;

use super::Args;
use crate::failure::Failure;
use crate::launch;

/// With one of these outside quotes, a command needs a shell. In double quotes, the first two count too.
const OF_THE_SHELL: &str = "$`|&;<>()*?[]{}~#!\n";

pub struct Job {
    pub name: String,
    pub words: Vec<OsString>,
    pub prepare: Option<Vec<OsString>>,
}

impl Job {
    pub fn all(args: &Args) -> Result<Vec<Self>, Failure> {
        let Args { commands, prepare, command_name: names, .. } = args;
        if commands.iter().any(|text| text.trim().is_empty()) {
            return Err(Failure::usage("a command is empty", "write each like 'gzip -c data'"));
        }
        let too_many = |flag, given, help| {
            Failure::usage(
                format!("{flag} is given {given} times for {} commands", commands.len()),
                help,
            )
        };
        if prepare.len() > 1 && prepare.len() != commands.len() {
            return Err(too_many("--prepare", prepare.len(), "give it once, or once for each"));
        }
        if names.len() > commands.len() {
            return Err(too_many("--command-name", names.len(), "give it at most once for each"));
        }
        // What is no program may be a word of the shell's, such as `cd` or `NAME=VALUE`.
        let is_program = |words: &Vec<OsString>| launch::exists(&words[0], &args.conditions);
        let plain: Option<Vec<_>> =
            commands.iter().map(|text| words(text).filter(is_program)).collect();
        let job = |(index, text): (usize, &String)| Self {
            name: names.get(index).unwrap_or(text).clone(),
            words: plain.as_ref().map_or_else(|| in_shell(text), |plain| plain[index].clone()),
            prepare: prepare.get(index).or(prepare.first()).map(|text| in_shell(text)),
        };
        Ok(commands.iter().enumerate().map(job).collect())
    }

    pub fn title(&self) -> String {
        printable(&self.name).into_owned()
    }
}

fn in_shell(text: &str) -> Vec<OsString> {
    SHELL.into_iter().chain([text]).map(Into::into).collect()
}

/// The words of `text`, if a shell would do nothing but split it.
fn words(text: &str) -> Option<Vec<OsString>> {
    let (mut quote, mut letters) = (None, text.chars());
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (None, '\'' | '"') => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            (None | Some('"'), '\\') => _ = letters.next(),
            (None, _) if OF_THE_SHELL.contains(letter) => return None,
            (Some('"'), _) if OF_THE_SHELL[..2].contains(letter) => return None,
            _ => {}
        }
    }
    let words = shlex::split(text).filter(|words| !words.is_empty())?;
    Some(words.into_iter().map(Into::into).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_words_need_no_shell() {
        let expected = ["python3", "-c", "print($x); 1 > 0", "a b", "*"];
        assert_eq!(words(r#"python3 -c 'print($x); 1 > 0' "a b" \*"#).unwrap(), expected);
        for text in ["a | b", "a >f", "a *.c", r#"a "$HOME""#, "a 'b", "a; b", "a ~", "a\nb"] {
            assert_eq!(words(text), None, "{text}");
        }
    }
}
