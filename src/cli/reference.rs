//! `earmark reference`: the help of every command, as docs/commands.md or as man pages.

use std::{collections::HashMap, fs, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{Arg, Command};

use super::{help::GROUPS, output};

const EXAMPLES: &str = "\
Examples:
  earmark reference > commands.md
  earmark reference --man ~/.local/share/man/man1";

const INTRODUCTION: &str = "\
# Commands

`earmark COMMAND --help` says the same, with examples. This page is generated: `cargo run -- reference > docs/commands.md`.
";

/// Print every command and flag as Markdown, or write man pages
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write a man page for each command into this directory, replacing those of the same name
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

impl Args {
    pub fn run(self, root: Command) -> anyhow::Result<ExitCode> {
        match self.man {
            Some(directory) => fs::create_dir_all(&directory)
                .and_then(|()| clap_mangen::generate_to(root, &directory))
                .with_context(|| format!("cannot write man pages to {}", directory.display()))?,
            None => output::data(markdown(root).as_bytes()),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn markdown(mut root: Command) -> String {
    root = root.disable_help_subcommand(true);
    root.build();
    let mut page = Page::default();
    page.blocks.push("## Flags of every command".to_owned());
    let globals: Vec<_> = arguments(&root).collect();
    for section in globals.chunk_by(|a, b| a.get_help_heading() == b.get_help_heading()) {
        let heading = section[0].get_help_heading().unwrap_or("Flag");
        page.table(heading, section.iter().map(|flag| row(flag)).collect());
    }
    for (heading, names) in GROUPS {
        page.blocks.push(format!("## {heading}"));
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            page.command(command.get_name(), command, &root);
        }
    }
    format!("{INTRODUCTION}\n{}\n", page.blocks.join("\n\n"))
}

#[derive(Default)]
struct Page {
    blocks: Vec<String>,
    /// For each row, the command under which it stands. Later commands refer to that one.
    described_at: HashMap<String, String>,
}

impl Page {
    fn command(&mut self, path: &str, command: &Command, parent: &Command) {
        let is_inherited =
            |arg: &Arg| arg.is_global_set() && parent.get_arguments().any(|other| other == arg);
        let own = arguments(command).filter(|arg| !is_inherited(arg));
        let (positionals, flags): (Vec<_>, Vec<_>) = own.partition(|arg| arg.is_positional());

        let mut synopsis = vec!["earmark".to_owned(), path.to_owned()];
        for positional in &positionals {
            synopsis.extend(positional.is_last_set().then(|| "--".to_owned()));
            synopsis.push(positional.to_string().replace(['<', '>'], ""));
        }
        if command.has_subcommands() {
            let names: Vec<_> = command.get_subcommands().map(Command::get_name).collect();
            synopsis.push(names.join("|"));
        }
        let about = command.get_about().unwrap_or_default();
        self.blocks.push(format!("### {path}"));
        self.blocks
            .push(format!("`{}`: {about}.", synopsis.join(" ")));

        let mut rows: Vec<_> = positionals.into_iter().map(row).collect();
        rows.retain(|row| self.first_with(row.clone(), path) == path);
        let mut shared: Vec<(String, Vec<String>)> = Vec::new();
        for flag in flags {
            let first = self.first_with(row(flag), path);
            let name = format!("`--{}`", flag.get_long().unwrap_or_default());
            if first == path {
                rows.push(row(flag));
            } else if let Some((_, names)) = shared.iter_mut().find(|(other, _)| other == first) {
                names.push(name);
            } else {
                shared.push((first.to_owned(), vec![name]));
            }
        }
        self.table("Argument", rows);
        let pointers = shared.iter().map(|(other, names)| {
            let (anchor, names) = (other.replace(' ', "-"), names.join(", "));
            format!("As for [{other}](#{anchor}): {names}.")
        });
        if !shared.is_empty() {
            self.blocks.push(Vec::from_iter(pointers).join(" "));
        }
        for child in command.get_subcommands() {
            self.command(&format!("{path} {}", child.get_name()), child, command);
        }
    }

    /// The first command that has this row, which is `path` if it is new.
    fn first_with(&mut self, row: String, path: &str) -> &str {
        (self.described_at.entry(row)).or_insert_with(|| path.to_owned())
    }

    fn table(&mut self, heading: &str, rows: Vec<String>) {
        if !rows.is_empty() {
            let rows = rows.join("\n");
            self.blocks
                .push(format!("| {heading} | Meaning |\n|---|---|\n{rows}"));
        }
    }
}

fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    let is_built_in = |arg: &Arg| {
        use clap::ArgAction::{Help, Version};
        matches!(arg.get_action(), Help | Version)
    };
    (command.get_arguments()).filter(move |arg| !arg.is_hide_set() && !is_built_in(arg))
}

fn row(arg: &Arg) -> String {
    let mut name = arg.to_string().replace(['<', '>'], "");
    if let Some(short) = arg.get_short() {
        name = format!("-{short}, {name}");
    }
    let mut meaning = arg.get_help().unwrap_or_default().to_string();
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        let values: Vec<_> = (values.iter().filter(|value| !value.is_hide_set()))
            .map(|value| match value.get_help() {
                Some(help) => format!("`{}` ({help})", value.get_name()),
                None => format!("`{}`", value.get_name()),
            })
            .collect();
        if !values.is_empty() && !arg.is_hide_possible_values_set() {
            meaning += &format!(" [values: {}]", values.join(", "));
        }
        if let [default] = arg.get_default_values()
            && !arg.is_hide_default_value_set()
        {
            meaning += &format!(" [default: {}]", default.display());
        }
    }
    if let Some(variable) = arg.get_env() {
        meaning += &format!(" [env: `{}`]", variable.display());
    }
    let [name, meaning] = [name, meaning].map(|cell| cell.replace('|', "\\|"));
    format!("| `{name}` | {meaning} |")
}
