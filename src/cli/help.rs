//! The top-level help, which groups the commands by what a user wants to do.

use clap::Command;

/// Each command is in one group.
pub const GROUPS: [(&str, &[&str]); 6] = [
    (
        "Label objects",
        &["bind", "unbind", "exec", "adopt", "release", "audit", "tag"],
    ),
    (
        "Inspect instances",
        &["list", "status", "who", "logs", "events", "usage", "export"],
    ),
    (
        "Deploy instances",
        &["apply", "diff", "history", "rollback", "test"],
    ),
    ("Delete instances", &["delete", "gc"]),
    (
        "Operate the webhook",
        &["install", "doctor", "uninstall", "serve", "certs"],
    ),
    ("Set up your shell", &["completions", "reference"]),
];

const TEMPLATE: &str = "\
{about-with-newline}
{usage-heading} {usage} <COMMAND>

{before-help}{all-args}{after-help}";

pub const WIDTH: usize = 110;

/// For printing help only. clap has one heading for all commands, so they are hidden there, and each
/// group is rendered as the help of a command of its own.
pub fn grouped(root: Command) -> Command {
    let sections = GROUPS.map(|(heading, names)| {
        let members = names.iter().filter_map(|name| root.find_subcommand(name));
        let members = members.enumerate();
        let help = Command::new("group")
            .help_template("{all-args}")
            .max_term_width(WIDTH)
            .disable_help_flag(true)
            .disable_help_subcommand(true)
            .subcommand_help_heading(heading)
            .subcommands(members.map(|(place, member)| member.clone().display_order(place)))
            .render_help();
        help.ansi().to_string().trim_end().to_owned()
    });
    root.before_help(sections.join("\n\n"))
        .help_template(TEMPLATE)
        .mut_subcommands(|command| command.hide(true))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::args::Arguments;

    #[test]
    fn each_command_is_in_one_group() {
        let root = Arguments::command();
        let mut commands: Vec<_> = root.get_subcommands().map(Command::get_name).collect();
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, commands);
    }
}
