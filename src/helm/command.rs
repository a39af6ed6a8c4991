//! Running the user's `helm` with its storage in memory, and saying why it failed.

use tokio::process::Command;

use super::{
    program::{self, Printed},
    variables,
};
use crate::model::{Failure, scrub::MASK};

pub const HOW_TO_GET: &str = "see https://helm.sh/docs/intro/install/";
/// The first with `--dry-run=server`.
const OLDEST: (u32, u32) = (3, 13);

pub fn helm(words: &[String]) -> Command {
    let mut command = Command::new("helm");
    for name in variables::ALL {
        command.env_remove(name);
    }
    command
        .env("HELM_DRIVER", "memory")
        .env("HELM_MEMORY_DRIVER_DATA", "/dev/null");
    command.args(words);
    command
}

pub async fn run(command: &mut Command, input: Option<&str>) -> Result<Printed, Failure> {
    match program::run(command, input).await {
        Ok(Some(printed)) => Ok(printed),
        Ok(None) => Err(Failure::bad_input(format!(
            "--chart needs helm, which is not on the PATH. To install Helm, {HOW_TO_GET}"
        ))),
        Err(mut failure) => {
            failure.message = Vec::from_iter(failure.message.lines().map(without_value)).join("\n");
            Err(too_old().await.unwrap_or(failure))
        }
    }
}

/// What stands before and after a value in Helm's errors: against the chart's schema, in `--set`, and
/// in rendered YAML.
const QUOTES: [(&str, &str); 6] = [
    ("': '", "' does not match "),
    ("': '", "' is not valid "),
    ("key \"", "\" has no value"),
    ("key map \"", "\" has no value"),
    ("unknown anchor '", "' referenced"),
    (" `", "` as a !!"),
];

/// The value may be a password.
fn without_value(line: &str) -> String {
    let masked = QUOTES.iter().find_map(|(before, after)| {
        let (start, rest) = line.split_once(before)?;
        Some(format!(
            "{start}{before}{MASK}{}",
            &rest[rest.rfind(after)?..]
        ))
    });
    masked.unwrap_or_else(|| line.to_owned())
}

/// Asked only after a failure, since it takes as long as a render.
async fn too_old() -> Option<Failure> {
    let mut command = Command::new("helm");
    let printed = program::run(command.args(["version", "--short"]), None)
        .await
        .ok()??;
    let text = String::from_utf8_lossy(&printed.stdout);
    let (major, minor) = OLDEST;
    let cause = format!(
        "--chart needs Helm {major}.{minor} or later, and this is {:?}: {HOW_TO_GET}",
        text.trim()
    );
    (version(&text) < Some(OLDEST)).then(|| Failure::bad_input(cause))
}

/// The major and minor number of a text such as `v3.19.0+g3d8990f`.
fn version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.trim().trim_start_matches('v').split(['.', '+', '-']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_quotes_no_value() {
        for line in [
            "- at '/db/password': 'VALUE' does not match pattern '^a'",
            "failed parsing --set data: key \"VALUE\" has no value",
            "error converting YAML to JSON: yaml: unknown anchor 'VALUE' referenced",
            "yaml: cannot decode !!str `VALUE` as a !!int",
        ] {
            assert_eq!(without_value(line), line.replace("VALUE", MASK));
        }
    }

    #[test]
    fn a_version_is_read_from_its_start() {
        assert_eq!(version("v3.19.0+g3d8990f\n"), Some((3, 19)));
        assert_eq!(version("v4.2+unreleased"), Some((4, 2)));
        assert_eq!(version("Client: v2.17.0"), None);
    }
}
