//! `earmark install` and `earmark uninstall`.

use std::{process::ExitCode, time::Duration};

use tokio::time::Instant;

use super::{
    globals::{Globals, duration},
    output::{self, ManifestFormat},
};
use crate::{
    install::{
        Event, Outcome, Request, WebhookUrl, check_port, install, installed_label_key,
        objects_to_print, uninstall,
    },
    model::ObjectExt,
};

const EXAMPLES: &str = "\
Installing again upgrades in place. It keeps the settings, earlier flags, replicas and resources, and resets other edits.

Examples:
  earmark install --image registry.example/earmark:TAG
  earmark install --url https://127.0.0.1:8443    then run `earmark serve`
  earmark install --exempt-namespaces vault       change one setting
  earmark install --port 10250                    on a private GKE cluster";

/// Register the webhook in the cluster, or upgrade it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct InstallArgs {
    /// Run the server in the cluster, from this image
    #[arg(long, conflicts_with = "url", value_parser = image)]
    image: Option<String>,
    /// Have the API server call an `earmark serve` that you run at https://HOST:PORT
    #[arg(long)]
    url: Option<WebhookUrl>,
    /// The port on which the Pods answer the API server [default: 8443]
    #[arg(long, conflicts_with = "url", value_parser = check_port)]
    port: Option<u16>,
    /// List every group and resource in the webhook's rules instead of `*`, for GKE Autopilot; --explicit-rules=false undoes it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    explicit_rules: Option<bool>,
    /// Let writes through unlabelled while the server is down; --fail-open=false undoes it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    fail_open: Option<bool>,
    /// The group that may read the settings, for clusters that forbid the default [default: system:authenticated]
    #[arg(long, value_name = "GROUP", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    readers_group: Option<String>,
    /// Print the objects and write nothing
    #[arg(long)]
    print: bool,
    /// The format for --print
    #[arg(
        short,
        long,
        value_name = "FORMAT",
        requires = "print",
        value_enum,
        default_value_t
    )]
    output: ManifestFormat,
    /// Change the label key, which takes every labelled object out of its instance, or discard stored settings that cannot be read
    #[arg(long)]
    force: bool,
    /// How long to wait for the server in the cluster; 0 not to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    timeout: Duration,
}

impl InstallArgs {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let request = Request {
            settings: globals.given_settings()?,
            image: self.image,
            url: self.url,
            port: self.port,
            fail_open: self.fail_open,
            explicit_rules: self.explicit_rules,
            readers_group: self.readers_group,
            force: self.force,
        };
        let cluster = globals.cluster().await;
        if self.print {
            output::manifests(
                self.output,
                objects_to_print(cluster, &request, &report).await?,
            );
            return Ok(ExitCode::SUCCESS);
        }
        match install(cluster, &request, self.timeout, &report).await? {
            Outcome::Ready => output::note("earmark is ready. `earmark doctor` checks it."),
            Outcome::NotAwaited => {}
            Outcome::Elsewhere(url) => output::note(&format!(
                "The API server calls {url} once `earmark serve` runs there."
            )),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Take the webhook out of the cluster
#[derive(clap::Args)]
#[command(after_help = "Labels, bindings and the records of instances stay.

Example:
  earmark uninstall --timeout 0")]
pub struct UninstallArgs {
    /// How long to wait for earmark's namespace to go; 0 not to wait
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    timeout: Duration,
}

impl UninstallArgs {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let cluster = globals.cluster().await?;
        let deadline = Instant::now() + self.timeout;
        let key = installed_label_key(&cluster).await;
        let remark = uninstall(&cluster, deadline, |object| {
            report(Event::Deleted(&object.reference()))
        })
        .await?;
        output::note("earmark is uninstalled.");
        if let Some(key) = key {
            output::note(&format!(
                "Objects keep the label {key}. To use it again, install with `--label-key {key}`."
            ));
        }
        remark.inspect(|remark| output::warning(remark));
        Ok(ExitCode::SUCCESS)
    }
}

fn report(event: Event<'_>) {
    match event {
        Event::Applied(object) => output::line(&format!("{object} applied")),
        Event::Deleted(object) => output::line(&format!("{object} deleted")),
        Event::Waiting => output::note("Waiting for the server…"),
        Event::Warning(text) => output::warning(text),
    }
}

fn image(text: &str) -> Result<String, String> {
    if text.is_empty() || !text.chars().all(|c| c.is_ascii_graphic()) {
        return Err("write an image reference, such as registry.example/earmark:TAG".to_owned());
    }
    Ok(text.to_owned())
}
