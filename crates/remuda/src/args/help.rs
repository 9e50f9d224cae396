//! The parser, with all that its help shows.

use clap::{Arg, Command, CommandFactory};
use remuda_model::wrap::WIDTH;

use super::{Cli, examples};

pub(crate) const EXIT_CODES: &str =
    "0 done, 1 failed, 2 bad usage or invalid input, 3 blocked, 4 changes pending";
/// These reach no cluster, so their help leaves out the flags that choose one.
const OFFLINE: [&str; 6] = ["demo", "init", "validate", "render", "completions", "man"];

/// The parser, for a user who calls it `program`.
pub(crate) fn parser(program: &str) -> Command {
    with_examples(bare().bin_name(program), "", program)
}

/// The parser without examples.
pub(crate) fn bare() -> Command {
    let parser = Cli::command().max_term_width(WIDTH);
    let of_cluster = parser
        .get_arguments()
        .filter(|arg| arg.get_help_heading().is_some());
    let hidden: Vec<Arg> = of_cluster.map(|arg| arg.clone().hide(true)).collect();
    parser.mut_subcommands(|command| {
        if OFFLINE.contains(&command.get_name()) {
            command.args(&hidden)
        } else {
            command
        }
    })
}

/// Every command with its path, such as `render iam`. The program's own is the first, and empty.
pub(crate) fn commands() -> Vec<(String, Command)> {
    fn from(path: String, command: &Command) -> Vec<(String, Command)> {
        let below = Vec::from_iter(
            command
                .get_subcommands()
                .flat_map(|child| from(path_of(&path, child), child)),
        );
        [vec![(path, command.clone())], below].concat()
    }
    let mut parser = bare().disable_help_subcommand(true);
    parser.build();
    from(String::new(), &parser)
}

/// A command's examples as a shell script.
pub(crate) fn script(path: &str, program: &str) -> String {
    let block = |(why, line): &examples::Example| {
        format!("# {why}\n{}", line.replacen("remuda", program, 1))
    };
    Vec::from_iter(examples::of(path).iter().map(block)).join("\n\n")
}

fn path_of(parent: &str, command: &Command) -> String {
    format!("{parent} {}", command.get_name())
        .trim_start()
        .to_owned()
}

fn with_examples(command: Command, path: &str, program: &str) -> Command {
    let header = *command.get_styles().get_header();
    let section = |title: &str, body: &str| {
        let lines = body
            .lines()
            .map(|line| format!("\n  {line}").trim_end_matches(' ').to_owned());
        format!("{header}{title}:{header:#}{}", String::from_iter(lines))
    };
    let mut sections = vec![section("Examples", &script(path, program))];
    sections.extend(path.is_empty().then(|| section("Exit codes", EXIT_CODES)));
    command
        .after_help(sections.join("\n\n"))
        .mut_subcommands(|child| {
            let path = path_of(path, &child);
            with_examples(child, &path, program)
        })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Parses the part of a shell's line that is remuda's, and returns the command's path.
    #[track_caller]
    fn parse(line: &str) -> String {
        let words = shlex::split(line)
            .unwrap()
            .into_iter()
            .skip_while(|word| word != "remuda")
            .take_while(|word| !["|", ">"].contains(&word.as_str()));
        let matches = parser("remuda")
            .try_get_matches_from(words)
            .unwrap_or_else(|error| panic!("{line}\n{error}"));
        let below =
            std::iter::successors(matches.subcommand(), |(_, matches)| matches.subcommand());
        Vec::from_iter(below.map(|(name, _)| name)).join(" ")
    }

    #[test]
    fn every_command_has_examples_of_itself_that_parse() {
        for (path, _) in commands() {
            assert_ne!(examples::of(&path).len(), 0, "{path}");
            for (_, line) in examples::of(&path) {
                assert!(
                    parse(line).starts_with(&path),
                    "{line} is no example of {path}"
                );
            }
        }
    }

    /// These need a real cluster. The guides' other commands are run.
    #[test]
    fn the_guides_commands_for_a_real_cluster_parse() {
        for guide in
            fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/guides")).unwrap()
        {
            let path = guide.unwrap().path();
            let text = fs::read_to_string(&path).unwrap().replace("\\\n", "");
            let blocks = text
                .split("```sh\n")
                .skip(1)
                .map(|rest| rest.split_once("```").unwrap().0);
            let parsed = blocks
                .flat_map(str::lines)
                .filter(|line| line.starts_with("remuda "))
                .map(parse);
            assert!(parsed.count() > 0, "{path:?} has none");
        }
    }
}
