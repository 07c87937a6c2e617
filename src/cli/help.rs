//! The top-level help, which lists the commands by job.

use std::fmt::Write;

use clap::{Command, builder::StyledStr, error::ErrorKind};

use super::output;

/// With no terminal, clap would wrap longer lines again, and lose their indent.
const WIDTH_MAX: usize = 100;
const NAME_WIDTH: usize = 13;

/// Each job's heading, and its commands in the order in which one meets them.
const JOBS: &[(&str, &[&str])] = &[
    ("Start", &["demo", "init", "ui", "completions"]),
    ("Record what agents do", &["import", "hook", "exec", "mcp-proxy", "record", "deliver"]),
    (
        "See what happened",
        &[
            "agents", "runs", "machines", "actions", "timeline", "touched", "who", "why", "search",
            "tail",
        ],
    ),
    ("Review an incident", &["findings", "impact", "diff", "incident", "report"]),
    (
        "Decide what agents may do",
        &["pending", "approve", "deny", "policy", "gate", "freeze", "unfreeze", "freezes"],
    ),
    ("Prove it to an auditor", &["export", "verify", "checkpoint", "trust", "prove", "witness"]),
    ("Erase and retain", &["erase", "erasures", "hold", "retention"]),
    (
        "Run a ledger",
        &[
            "serve",
            "key",
            "token",
            "backup",
            "restore",
            "reconcile",
            "repair",
            "migrate",
            "succession",
        ],
    ),
];

/// If `error` is a request for help, gives that help with the commands listed by job.
///
/// Only help is made from the changed definition, so completions still have every command.
pub(super) fn by_job(root: Command, error: clap::Error) -> clap::Error {
    match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            with_listing(root).try_get_matches().err().unwrap_or(error)
        }
        _ => error,
    }
}

/// Hides clap's own list of commands, which has no groups, and puts ours in its place.
fn with_listing(root: Command) -> Command {
    let listing = listing(&root, output::width().min(WIDTH_MAX));
    root.mut_subcommands(|command| command.hide(true))
        .override_usage("deedbook [OPTIONS] <COMMAND>")
        .before_help(listing)
        .help_template(
            "{about-with-newline}\n{usage-heading} {usage}\n\n{before-help}{all-args}{after-help}",
        )
}

fn listing(root: &Command, width: usize) -> StyledStr {
    let heading_style = root.get_styles().get_header();
    let name_style = root.get_styles().get_literal();
    let line_break = format!("\n  {:NAME_WIDTH$}", "");
    let mut text = StyledStr::new();
    let mut gap = "";
    for (heading, names) in JOBS {
        // Writing to a string cannot fail.
        let _ = write!(text, "{gap}{heading_style}{heading}:{heading_style:#}");
        gap = "\n\n";
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let name = command.get_name();
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let about = textwrap::wrap(&about, width - NAME_WIDTH - 2).join(&line_break);
            let _ = write!(text, "\n  {name_style}{name:NAME_WIDTH$}{name_style:#}{about}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::JOBS;

    #[test]
    fn every_command_is_in_exactly_one_group() {
        let root = crate::cli::definition();
        let defined: Vec<_> = root.get_subcommands().map(|it| it.get_name()).sorted().collect();
        let is_built = |name: &&str| cfg!(feature = "cluster") || *name != "migrate";
        let grouped = JOBS.iter().flat_map(|(_, names)| names.iter().copied());
        assert_eq!(grouped.filter(is_built).sorted().collect_vec(), defined);
    }
}
