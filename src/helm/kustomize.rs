//! `-k`.

use std::path::Path;

use tokio::process::Command;

use super::{Rendered, program};
use crate::{bundle::Reader, model::Failure};

pub async fn kustomize(folder: &Path) -> Result<Rendered, Failure> {
    for (name, verb) in [("kubectl", "kustomize"), ("kustomize", "build")] {
        let mut command = Command::new(name);
        if let Some(printed) = program::run(command.args([verb, "--"]).arg(folder), None).await? {
            let mut reader = Reader::default();
            reader.read(&format!("{} (rendered)", folder.display()), &printed.stdout);
            return Ok(Rendered::of(reader, printed.warnings));
        }
    }
    Err(Failure::bad_input(
        "-k needs kubectl or kustomize, and neither is on the PATH: see https://kubernetes.io/docs/tasks/tools/",
    ))
}
