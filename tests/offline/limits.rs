//! The limits of `src/bundle/limits.rs`.

use std::{fs::File, io::Read, process::Stdio};

use crate::*;

fn nested(depth: usize) -> String {
    let (open, close) = ("[".repeat(depth - 1), "]".repeat(depth - 1));
    format!(r#"{{"apiVersion": "v1", "kind": "A", "spec": {open}{close}}}"#)
}

#[test]
fn nesting_is_read_and_written_up_to_the_limit() {
    for start in ["", "# YAML\n"] {
        let deepest = earmark("tag web")
            .stdin(start.to_owned() + &nested(10_000))
            .ok();
        assert_eq!(
            earmark("tag web").stdin(&deepest.stdout).ok().stdout,
            deepest.stdout
        );
        let output = tag("").stdin(&deepest.stdout).ok();
        assert_eq!(output.stdout.matches('[').count(), 10_000);
        refusal(tag("").stdin(start.to_owned() + &nested(10_001))).stderr_has("10000 levels");
    }
    refusal(tag("").stdin("- ".repeat(100_000))).stderr_has("10000 levels");
}

#[test]
fn too_many_bytes_are_refused_from_a_file_and_from_an_endless_stream() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((128 << 20) + 1).unwrap();
    refusal(tag("-f").arg(file.path())).stderr_has("limit of 128 MiB");
    let endless = File::open("/dev/zero").unwrap();
    let output = tag("").into_command().stdin(endless).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("limit of 128 MiB"));
}

#[test]
fn too_many_objects_are_refused() {
    let text = format!(
        "apiVersion: v1\nkind: AList\nitems:\n{}",
        "- {}\n".repeat(100_001)
    );
    refusal(tag("").stdin(text))
        .stderr_has(":100004: the input is over the limit of 100000 objects");
}

#[test]
fn aliases_count_as_what_they_repeat() {
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(200));
    refusal(tag("").stdin(text)).stderr_has("limit of 128 MiB");
}

#[test]
fn a_document_is_parsed_again_a_bounded_number_of_times() {
    let text = |count| config_map("a") + "list:\n" + &"- [-]\n".repeat(count);
    tag("").stdin(text(100)).ok();
    refusal(tag("").stdin(text(101))).stderr_has("<stdin>:106: ");
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    refusal(tag("").stdin("a: b\n---\n".repeat(1000))).stderr_has("50 problems");
}

/// The most memory that the command's process has held, in MB, and its output. It is measured while
/// the process waits for its last bytes to be read.
fn peak_and_output(command: Cmd) -> (usize, String) {
    let mut command = command.into_command();
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut output, mut peak) = (child.stdout.take().unwrap(), Vec::new(), 0);
    while (&mut stdout)
        .take(1 << 20)
        .read_to_end(&mut output)
        .unwrap()
        > 0
    {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        if let Some((_, rest)) = status.split_once("VmHWM:") {
            peak = rest
                .split_whitespace()
                .next()
                .unwrap()
                .parse::<usize>()
                .unwrap()
                / 1000;
        }
    }
    assert!(child.wait().unwrap().success() && peak > 0);
    (peak, String::from_utf8(output).unwrap())
}

/// Held whole, these 1.7 million values take over 400 MB. No API server would take the object.
#[test]
#[cfg(target_os = "linux")]
fn a_dense_object_is_tagged_in_bounded_memory() {
    let (count, file) = (850_000, tempfile::NamedTempFile::new().unwrap());
    let bulk = vec![r#"{"a":1}"#; count].join(",");
    let spec = format!(
        r#"{{"bulk":[{bulk}],"template":{{"metadata":{{"labels":{{"a":"b"}}}},"spec":{{"containers":[]}}}}}}"#
    );
    let object = format!(
        r#"{{"apiVersion":"a.example/v1","kind":"A","metadata":{{"name":"big"}},"spec":{spec}}}"#
    );
    std::fs::write(&file, object).unwrap();
    let (peak, output) = peak_and_output(earmark("tag web -f").arg(file.path()));
    assert_eq!(output.matches("\n  - a: 1").count(), count);
    assert_eq!(output.matches("rb-instance-id: web").count(), 2);
    assert!(peak < 350, "{peak} MB");
}
