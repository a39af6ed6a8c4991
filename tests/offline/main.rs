//! The command line without a cluster. `earmark tag` shows what the reader made of its input.

#[path = "../support/mod.rs"]
mod support;

mod files;
mod kubectl;
mod limits;
mod reading;
mod tag;
mod usage;
mod version;

use support::*;

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

/// `earmark tag web -o json`, with more arguments.
fn tag(args: impl Args) -> Cmd {
    earmark("tag web -o json").args(args)
}

#[track_caller]
fn objects(output: &Output) -> Vec<Value> {
    output.json()["items"].as_array().unwrap().clone()
}

#[track_caller]
fn names(command: Cmd) -> Vec<String> {
    let objects = objects(&command.ok());
    objects
        .iter()
        .map(|object| name_of(object).into())
        .collect()
}

/// Expects exit code 2 and nothing on stdout.
#[track_caller]
fn refusal(command: Cmd) -> Output {
    let output = command.code(2);
    assert_eq!(output.stdout, "", "{output}");
    output
}
