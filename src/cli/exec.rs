//! `earmark exec`. The command gets earmark's stdin, stdout, stderr and signals. earmark exits with its
//! code, with 128 plus the number of a signal that killed it, or with 2 if it cannot be started. Changes
//! that the command makes to the kubeconfig are discarded, so it gets no OIDC refresh token.

use std::{ffi::OsString, fs::File, io, os::unix::process::ExitStatusExt, process::ExitCode};

use anyhow::Context;
use futures::{Stream, StreamExt, stream};
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use serde_json::Value;
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
};

use super::{
    FAILED,
    globals::Globals,
    output::{self, ManifestFormat},
};
use crate::{
    cluster::Impersonation,
    model::{Failure, InstanceId, Reason},
    private_folder::PrivateFolder,
};

const EXAMPLES: &str = "\
The command gets a temporary KUBECONFIG in which you impersonate yourself, with the ID as an extra.

Examples:
  earmark exec shop-1 -- helm install shop ./chart
  earmark exec web-1 -n shop -- kubectl apply -f deploy/
  earmark exec web-1 --print-role > role.yaml    for an administrator to apply";

/// Run any Kubernetes client so that all it creates belongs to an instance
#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    override_usage = "earmark exec [OPTIONS] <ID> (-- <COMMAND>... | --print-role)"
)]
pub struct Args {
    /// The instance's ID
    id: InstanceId,
    /// The client and its arguments
    #[arg(last = true, required_unless_present = "print_role")]
    command: Vec<OsString>,
    /// Run it although impersonation drops some of your rights, as it does those of an EKS access policy
    #[arg(long, conflicts_with = "print_role")]
    allow_lost_rights: bool,
    /// Print the RBAC objects that let you, and only you, use this ID
    #[arg(long, conflicts_with = "command")]
    print_role: bool,
    /// The format for --print-role
    #[arg(
        short,
        long,
        value_name = "FORMAT",
        value_enum,
        default_value_t,
        conflicts_with = "command"
    )]
    output: ManifestFormat,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let cluster = globals.cluster().await?;
        let whom = Impersonation::of(&cluster, self.id).await?;
        let Some((program, arguments)) = self.command.split_first() else {
            output::manifests(self.output, whom.role());
            return Ok(ExitCode::SUCCESS);
        };
        let connection = globals.connection()?;
        let profile = connection.profile()?;
        let caller = match profile.caller() {
            Some(caller) => connection.open_as(&caller).await?,
            None => cluster.clone(),
        };
        let (checked, settings) = futures::join!(whom.check(&caller), cluster.stored_settings());
        checked?;
        if matches!(settings, Ok(None)) {
            output::warning(
                "earmark is not installed here, so nothing gets labelled: see `earmark install`",
            );
        }
        let (profile, namespace) = (profile.impersonating(&whom), globals.namespace(&cluster));
        if whom.drops_details && !self.allow_lost_rights {
            let inside = connection.open_as(&profile).await?;
            let target = namespace_in(arguments).unwrap_or(&namespace);
            // With only some of its rights, the command could stop half-way. A failed look shows no loss.
            let lost = Impersonation::lost_rights(&cluster, &inside, target).await;
            if let Some(lost) = lost.ok().filter(|lost| !lost.is_empty()) {
                let message = format!(
                    "the command was not run, since it would lose rights that you have, such as to {}. Impersonation drops your user extras and UID, on which EKS access policies depend. Get these rights through RBAC, use `earmark apply` or `earmark bind`, or pass --allow-lost-rights if the command does not need them",
                    lost[..lost.len().min(3)].join(", ")
                );
                return Err(Failure::new(Reason::Forbidden, message).into());
            }
        }
        let mut command = Command::new(program);
        // If earmark is killed the kubeconfig goes, and kubectl would turn to the Pod's own cluster.
        if !profile.is_in_pod() {
            command.env_remove("KUBERNETES_SERVICE_HOST");
        }
        supervise(command.args(arguments), &profile.kubeconfig(&namespace)).await
    }
}

/// The namespace that a command names as kubectl and Helm take it.
fn namespace_in(arguments: &[OsString]) -> Option<&str> {
    let mut words = arguments.iter().filter_map(|word| word.to_str());
    loop {
        match words.next()? {
            "-n" | "--namespace" => return words.next(),
            word if word.starts_with("--namespace=") => return word.strip_prefix("--namespace="),
            _ => {}
        }
    }
}

/// Runs the command to its end, whichever signals come, so that the kubeconfig is removed.
async fn supervise(command: &mut Command, kubeconfig: &Value) -> anyhow::Result<ExitCode> {
    let signals = listen(&[
        Signal::INT,
        Signal::QUIT,
        Signal::TERM,
        Signal::USR1,
        Signal::USR2,
    ])?;
    let mut folder = PrivateFolder::new("earmark-kubeconfig-")
        .context("cannot make a temporary kubeconfig: check TMPDIR")?;
    let file = (folder.add("config", kubeconfig.to_string().as_bytes()))
        .context("cannot write the temporary kubeconfig")?;
    let mut child = command
        .env("KUBECONFIG", &file)
        // Terraform's and OpenTofu's providers read these instead.
        .env("KUBE_CONFIG_PATH", &file)
        .env_remove("KUBE_CONFIG_PATHS")
        .spawn()
        .map_err(|error| {
            let program = command.as_std().get_program().display();
            Failure::bad_input(format!("cannot run {program}: {error}"))
        })?;
    // Only now, so that under nohup the command goes on ignoring it.
    let mut signals = stream::select(signals, listen(&[Signal::HUP])?);
    let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            Some(signal) = signals.next() => {
                if let Some(pid) = pid.filter(|_| !is_from_keyboard(signal)) {
                    // It may have ended just now.
                    let _ = kill_process(pid, signal);
                }
            }
        }
    };
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code
        .and_then(|code| u8::try_from(code).ok())
        .unwrap_or(FAILED)
        .into())
}

fn listen(signals: &[Signal]) -> io::Result<impl Stream<Item = Signal> + Unpin + use<>> {
    let streams = signals.iter().map(|&wanted| {
        let mut listener = signal(SignalKind::from_raw(wanted.as_raw()))?;
        Ok(stream::poll_fn(move |context| {
            listener.poll_recv(context).map(|got| got.map(|()| wanted))
        }))
    });
    streams
        .collect::<io::Result<Vec<_>>>()
        .map(stream::select_all)
}

/// A terminal signals its whole foreground group, the command included. Many clients take a second
/// Ctrl-C to mean "stop without cleaning up".
fn is_from_keyboard(signal: Signal) -> bool {
    let foreground = || rustix::termios::tcgetpgrp(File::open("/dev/tty").ok()?).ok();
    [Signal::INT, Signal::QUIT].contains(&signal) && foreground() == Some(getpgrp())
}
