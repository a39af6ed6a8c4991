//! Runs the `console` blocks of `docs/first-hour.md`, and holds each command to the output and the
//! exit code that the page shows.

use std::{fs, os::unix::fs::symlink};

use crate::support::*;

/// These only read, and what they show may wait for a controller.
const READERS: [&str; 4] = [
    "earmark status",
    "earmark usage",
    "earmark audit",
    "kubectl get",
];

struct Step {
    command: String,
    shown: String,
}

fn steps(page: &str) -> Vec<Step> {
    let blocks = page.split("```console").skip(1);
    let blocks = blocks.map(|rest| rest.split_once("```").unwrap().0);
    let steps = blocks.flat_map(|block| block.split("\n$ ").skip(1));
    let steps = steps.map(|step| step.split_once('\n').unwrap_or((step, "")));
    steps
        .map(|(command, shown)| Step {
            command: command.to_owned(),
            shown: shown.to_owned(),
        })
        .collect()
}

/// `…` stands for any text. Columns vary in width, so all white space counts as one space.
fn fits(shown: &str, printed: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (shown, printed) = (squeeze(shown), squeeze(printed));
    let parts: Vec<_> = shown.split('…').map(str::trim).collect();
    let [first, middle @ .., last] = &parts[..] else {
        return shown == printed;
    };
    let rest = printed.strip_prefix(first);
    let rest = rest.and_then(|rest| rest.strip_suffix(last));
    let after = |rest: &'_ str, part: &&str| rest.find(part).map(|at| at + part.len());
    rest.and_then(|rest| {
        (middle.iter()).try_fold(rest, |rest, part| after(rest, part).map(|end| &rest[end..]))
    })
    .is_some()
}

#[test]
fn the_first_hour_goes_as_the_manual_shows() {
    let cluster = Cluster::start();
    let folder = cluster.folder();
    symlink(EARMARK, folder.join("earmark")).unwrap();
    let shell = |command: &str| {
        let script = format!("PATH=$DIR:$PATH; exec 2>&1; {command}");
        let bash = cluster.command("bash").args(["-c", &script]);
        bash.env("DIR", &folder).current_dir(root())
    };
    let page = fs::read_to_string(root().join("docs/first-hour.md")).unwrap();
    let page = page
        .replace("127.0.0.1:8443", &cluster.webhook_address.to_string())
        .replace("127.0.0.1:8080", &free_address().to_string());
    let steps = steps(&page);
    assert_eq!(steps.len(), page.matches("\n$ ").count());
    assert!(!steps.is_empty());

    let mut background = Vec::new();
    for Step { command, shown } in &steps {
        if let Some(command) = command.strip_suffix(" &") {
            background.push(shell(&format!("exec {command}")).spawn());
            continue;
        }
        let code = i32::from(command.ends_with("# exits 1"));
        let attempt = || {
            let output = shell(command).run();
            if output.status.code() == Some(code) && fits(shown, &output.stdout) {
                return Ok(());
            }
            Err(format!("{}\n{}", output.status, output.stdout))
        };
        if READERS.iter().any(|reader| command.starts_with(reader)) {
            eventually(command, attempt);
        } else if let Err(seen) = attempt() {
            panic!("$ {command}\nThe page shows:\n{shown}\nIt gave {seen}");
        }
    }
}
