//! Running another program to its end. No shell is involved.

use std::{io, process::Stdio};

use tokio::{io::AsyncWriteExt, process::Command};

use crate::model::{Failure, printable};

pub struct Printed {
    pub stdout: Vec<u8>,
    /// The lines of its stderr.
    pub warnings: Vec<String>,
}

/// `None` if the program is not installed. If it fails, its own words are the message.
pub async fn run(command: &mut Command, input: Option<&str>) -> Result<Option<Printed>, Failure> {
    let program = command.as_std().get_program().display().to_string();
    // Without input, a credential plugin may ask a question.
    let stdin = input.map_or_else(Stdio::inherit, |_| Stdio::piped());
    command
        .stdin(stdin)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let output = async {
        let mut child = command.kill_on_drop(true).spawn()?;
        let pipe = child.stdin.take();
        let feed = async {
            if let (Some(mut pipe), Some(input)) = (pipe, input) {
                // A program that ends without reading it says why.
                let _ = pipe.write_all(input.as_bytes()).await;
            }
        };
        futures::join!(feed, child.wait_with_output()).1
    };
    let output = match output.await {
        Ok(output) => output,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(Failure::bad_input(format!("cannot run {program}: {error}"))),
    };
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines = stderr.lines().filter(|line| !line.trim().is_empty());
    let warnings: Vec<_> = lines.map(|line| printable(line).into_owned()).collect();
    if output.status.success() {
        let stdout = output.stdout;
        return Ok(Some(Printed { stdout, warnings }));
    }
    let cause = match warnings.is_empty() {
        true => output.status.to_string(),
        false => warnings.join("\n"),
    };
    Err(Failure::bad_input(format!("{program} failed: {cause}")))
}
