//! What the commands that run a plan share: their flags, their signals and their report.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::{Value, json};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use super::{
    globals::{Globals, Session, duration},
    output::{self, Colour, Format},
};
use crate::{
    applier::{Context, Mode, Notice},
    cluster::Cluster,
    model::{Failure, InstanceId, ObjectExt, Reason, printable, scrub},
    plan::{Action, AllowDelete, Change, HookChoice},
    store::record,
};

const INTERRUPTED: i32 = 130;

pub type Listener<'a> = &'a (dyn Fn(Notice<'_>) + Sync);

/// `-o`, for a run's report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Report {
    #[default]
    Text,
    Json,
    Yaml,
    /// One JSON object a line, as things happen
    Jsonl,
}

#[derive(clap::Args)]
pub struct AllowDeleteArgs {
    /// Delete PersistentVolumeClaims and PersistentVolumes and their data, even a StatefulSet's, an operator's, or those that a scale-down drops. With --labelled, delete linked objects too
    #[arg(long)]
    volumes: bool,
    /// Also delete CRDs that have no resources left, those that a deleted custom resource owns and their resources, and the rest of a chart's crds/. Change a CRD even if its resources then lose stored values
    #[arg(long)]
    crds: bool,
}

impl AllowDeleteArgs {
    pub fn allow(&self) -> AllowDelete {
        AllowDelete {
            volumes: self.volumes,
            crds: self.crds,
        }
    }
}

#[derive(clap::Args)]
pub struct HookArgs {
    /// Run no hooks, so that a migration or a backup among them does not happen
    #[arg(long)]
    no_hooks: bool,
    /// Run the hooks even if nothing has changed, or if a stored one needs more rights than `edit` has
    #[arg(long, conflicts_with = "no_hooks")]
    run_hooks: bool,
}

impl HookArgs {
    pub fn choice(&self) -> HookChoice {
        match (self.no_hooks, self.run_hooks) {
            (true, _) => HookChoice::Never,
            (_, true) => HookChoice::Always,
            _ => HookChoice::AsNeeded,
        }
    }
}

#[derive(clap::Args)]
pub struct JobArgs {
    /// With false, a wait leaves out the Jobs that are no hooks, as Helm's does
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = true, num_args = 0..=1, default_missing_value = "true", require_equals = true)]
    pub wait_for_jobs: bool,
}

#[derive(clap::Args, Default)]
pub struct TimeoutArgs {
    /// The longest of any one wait: for the lock, for readiness, for a removal, for an API server that is away
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    timeout: Duration,
    /// How long the lock of a killed run holds up the next
    #[arg(long, env = "EARMARK_LOCK_DURATION", value_name = "DURATION", default_value = "15s", value_parser = duration)]
    lock_duration: Duration,
    /// Leave containers' logs out of a failure's explanation
    #[arg(long)]
    no_logs: bool,
}

impl TimeoutArgs {
    pub async fn context<'a>(
        &self,
        globals: &Globals,
        id: &InstanceId,
        mode: Mode,
        listener: Listener<'a>,
    ) -> Result<Context<'a>, Failure> {
        let load =
            async |cluster: &Cluster, namespace: &str| record::load(cluster, namespace, id).await;
        let (session, stored) = globals.session_and(load).await?;
        Ok(Context {
            // After a failure the run reads it again, and outlasts an outage.
            first_read: stored.ok().map(Arc::new),
            ..self.context_in(&session, id, mode, listener)
        })
    }

    pub fn context_in<'a>(
        &self,
        session: &Session,
        id: &InstanceId,
        mode: Mode,
        listener: Listener<'a>,
    ) -> Context<'a> {
        scrub::learn_name(id.as_str());
        scrub::learn_name(&session.namespace);
        let longest_outage = match mode {
            Mode::Write => self.timeout,
            _ => Duration::ZERO,
        };
        Context {
            cluster: session.cluster.outlasting(longest_outage),
            catalog: session.catalog.clone(),
            settings: session.settings.clone(),
            is_installed: session.is_installed,
            helm_variables: session.helm_variables.clone(),
            first_read: None,
            id: id.clone(),
            namespace: session.namespace.clone(),
            mode,
            timeout: self.timeout,
            lock_duration: self.lock_duration,
            fail_fast: false,
            logs: !self.no_logs,
            stop: watch::channel(false).1,
            listener,
        }
    }
}

pub fn mode(dry_run: bool) -> Mode {
    if dry_run { Mode::DryRun } else { Mode::Write }
}

/// From here on, a first signal asks the run to stop and free its lock. A second ends it at once.
pub fn stop_on_signal() -> Result<watch::Receiver<bool>, Failure> {
    let listen =
        |kind| signal(kind).map_err(|error| Failure::new(Reason::Unavailable, error.to_string()));
    let (mut interrupt, mut terminate) = (
        listen(SignalKind::interrupt())?,
        listen(SignalKind::terminate())?,
    );
    let (stop, stopped) = watch::channel(false);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if stop.send_replace(true) {
                std::process::exit(INTERRUPTED);
            }
            output::note("stopping; interrupt again to end at once");
        }
    });
    Ok(stopped)
}

/// One instance's run, as `-o json` prints it.
#[derive(Serialize)]
pub struct Document<'a> {
    pub instance: &'a InstanceId,
    pub objects: &'a [Change],
    /// The digest of a diff's plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a Failure>,
}

impl Report {
    /// Shows a notice. Only a change is part of the result.
    pub fn show(self, notice: Notice<'_>) {
        let remark = |event, text: &str| self.event(event, json!({"message": text}));
        match notice {
            Notice::Change(change) if self == Self::Text => show_change(change),
            Notice::Change(change) => self.event("object", json!(change)),
            Notice::Progress(doing, done, total) => output::progress(doing, done, total),
            Notice::Waiting(what) => {
                output::note(&format!("waiting for {}", printable(what)));
                remark("waiting", what);
            }
            Notice::Trouble(text) => {
                output::note(&printable(text));
                remark("trouble", text);
            }
            Notice::Warning(text) => {
                output::warning(text);
                remark("warning", text);
            }
            Notice::Notes(text) => {
                // A value that spans lines is known only as a whole.
                scrub::text(text)
                    .lines()
                    .for_each(|line| output::note(&printable(&line.replace('\t', "    "))));
            }
            Notice::Difference(..) => {}
        }
    }

    /// A line of `-o jsonl`.
    pub fn event(self, name: &str, fields: Value) {
        if let (Self::Jsonl, Value::Object(fields)) = (self, fields) {
            let mut line = json!({"event": name});
            fields
                .into_iter()
                .for_each(|(key, value)| line.put(&[&key], value));
            output::json_line(line);
        }
    }

    pub fn format(self) -> Format {
        match self {
            Self::Json => Format::Json,
            Self::Yaml => Format::Yaml,
            Self::Text | Self::Jsonl => Format::Text,
        }
    }

    /// Ends a command: the document if one was asked for, and a summary line. A diff's outcome has the
    /// digest of its plan.
    pub fn conclude(
        self,
        id: &InstanceId,
        changes: &[Change],
        mode: Mode,
        outcome: Result<Option<String>, Failure>,
    ) -> anyhow::Result<()> {
        output::end_progress();
        let (instance, objects, error) = (id, changes, outcome.as_ref().err());
        let plan = outcome.as_ref().ok().and_then(Option::as_deref);
        output::document(
            self.format(),
            &Document {
                instance,
                objects,
                plan,
                error,
            },
        )?;
        let mut done = json!({"instance": id, "counts": counts(changes)});
        error
            .into_iter()
            .for_each(|error| done.put(&["error"], json!(error)));
        plan.into_iter().for_each(|plan| done.put(&["plan"], plan));
        self.event("done", done);
        summarise(id, changes, mode);
        plan.into_iter()
            .for_each(|plan| output::note(&format!("plan: {plan}")));
        Ok(outcome.map(drop)?)
    }
}

fn counts(changes: &[Change]) -> BTreeMap<Action, usize> {
    let mut counts = BTreeMap::new();
    changes
        .iter()
        .for_each(|change| *counts.entry(change.action).or_default() += 1);
    counts
}

pub fn summarise(subject: impl std::fmt::Display, changes: &[Change], mode: Mode) {
    let count = |(action, count): (Action, usize)| format!("{count} {}", action.as_str());
    let counts: Vec<_> = counts(changes).into_iter().map(count).collect();
    let remark = if mode == Mode::Write {
        ""
    } else {
        " (dry run)"
    };
    if !counts.is_empty() {
        output::note(&format!("{subject}: {}{remark}", counts.join(", ")));
    }
}

/// An object, with what there is to say of it.
pub fn describe(change: &Change) -> String {
    scrub::learn_name(&change.object.name);
    let hook = change.hook.map(|event| format!("{event} hook"));
    let remarks = hook
        .into_iter()
        .chain(Some(change.message.clone()).filter(|text| !text.is_empty()));
    match remarks.collect::<Vec<_>>().join(", ").as_str() {
        "" => change.object.to_string(),
        remarks => format!("{} ({})", change.object, printable(remarks)),
    }
}

fn show_change(change: &Change) {
    let colour = match change.action {
        Action::Created => Colour::Green,
        Action::Configured | Action::Kept => Colour::Yellow,
        Action::Pruned | Action::Deleted => Colour::Cyan,
        Action::Unchanged | Action::Skipped => Colour::Dim,
        Action::Failed => Colour::Red,
    };
    let action = format!("{:<11}", change.action.as_str());
    output::spans(&[(colour, &action), (Colour::Plain, &describe(change))]);
}

/// For the question before a delete.
pub fn list_for_question(changes: &[Change]) {
    for change in changes {
        let verb = match change.action {
            _ if change.hook.is_some() => "run",
            Action::Deleted => "delete",
            Action::Failed => "fail",
            _ => "keep",
        };
        output::note(&format!("{verb:<8}{}", describe(change)));
    }
}

pub fn ask(question: &str) -> Result<(), Failure> {
    use std::io::{IsTerminal, stdin};
    if !stdin().is_terminal() {
        return Err(Failure::bad_input(
            "there is no terminal to ask on, so nothing was deleted: add --yes",
        ));
    }
    output::end_progress();
    output::note(&format!("{question} [y/N]"));
    let mut answer = String::new();
    let _ = stdin().read_line(&mut answer);
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::new(
            Reason::Invalid,
            "not confirmed, so nothing was deleted",
        )),
    }
}
