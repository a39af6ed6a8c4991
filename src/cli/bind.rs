//! `earmark bind` and `earmark unbind`.

use std::{process::ExitCode, time::Duration};

use super::{
    globals::{Globals, duration, namespace},
    output, relabelling,
};
use crate::{
    install::{self, Repair, Repairer},
    model::{ClusterMode, InstanceId},
    relabel::{
        self,
        binding::{Binder, Changed, Context, Require},
    },
};

const EXAMPLES: &str = "\
Examples:
  earmark bind cluster --auto
  earmark bind namespace shop shop-1
  earmark bind namespace sites --auto --require
  earmark bind serviceaccount deployer shop-1 -n ci";

/// Label what is created in the cluster, in a namespace, or by a ServiceAccount
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct BindArgs {
    #[command(subcommand)]
    subject: Bind,
    #[command(flatten)]
    patience: Patience,
}

#[derive(clap::Subcommand)]
enum Bind {
    /// Put every namespace in auto mode, label what exists, and deploy the repairer
    #[command(
        after_help = "A binding still wins, and the label earmark.dev/auto=false opts a namespace out."
    )]
    Cluster {
        /// Make each application that a deployment tool marks an instance, such as a Helm release
        #[arg(long, required = true)]
        auto: bool,
        /// Give all the rest of a namespace the ID namespace__NAME, until `unbind cluster`
        #[arg(long)]
        fallback: bool,
        /// What the repairer may label [default: as last time, or `default`]
        #[arg(long, value_enum, value_name = "WHAT")]
        repair: Option<Repair>,
        /// Do not label what exists already with your own rights. A repairer labels it with its own
        #[arg(long)]
        no_audit: bool,
    },
    /// Label all that any client creates in a namespace
    #[command(visible_alias = "ns", after_help = EXAMPLES)]
    Namespace {
        /// The namespace
        #[arg(value_name = "NS", value_parser = namespace)]
        name: String,
        /// The instance
        #[arg(required_unless_present = "auto")]
        id: Option<InstanceId>,
        /// Make each application in it that a deployment tool marks an instance, such as a Helm release
        #[arg(long, conflicts_with = "id")]
        auto: bool,
        /// Refuse a client's create that ends with no ID
        #[arg(long, value_enum, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        require: Option<Require>,
    },
    /// Label all that a ServiceAccount creates, in any namespace and at cluster scope
    #[command(visible_alias = "sa", after_help = EXAMPLES)]
    Serviceaccount {
        /// The ServiceAccount, in the namespace of -n
        #[arg(value_parser = account)]
        name: String,
        /// The instance
        id: InstanceId,
    },
}

/// End a binding or auto mode; objects keep their IDs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  earmark unbind cluster
  earmark unbind namespace shop
  earmark unbind serviceaccount deployer -n ci")]
pub struct UnbindArgs {
    #[command(subcommand)]
    subject: Subject,
    #[command(flatten)]
    patience: Patience,
}

#[derive(clap::Subcommand)]
enum Subject {
    /// End the cluster's auto mode and remove the repairer; namespaces keep their own mode
    Cluster,
    /// End a namespace's binding or auto mode
    #[command(visible_alias = "ns")]
    Namespace {
        /// The namespace
        #[arg(value_name = "NS", value_parser = namespace)]
        name: String,
    },
    /// End a ServiceAccount's binding
    #[command(visible_alias = "sa")]
    Serviceaccount {
        /// The ServiceAccount, in the namespace of -n
        #[arg(value_parser = account)]
        name: String,
    },
}

#[derive(clap::Args)]
struct Patience {
    /// How long to wait for it to take effect
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    timeout: Duration,
}

impl BindArgs {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let (binder, namespace) = self.patience.binder(globals).await?;
        match self.subject {
            Bind::Cluster {
                auto,
                fallback,
                repair,
                no_audit,
            } => {
                switch(&binder, ClusterMode { auto, fallback }).await?;
                if !no_audit {
                    label_what_exists(globals).await;
                }
                deploy_repairer(globals, repair, self.patience.timeout).await?;
            }
            Bind::Namespace {
                name, id, require, ..
            } => {
                let context = id.map_or(Context::Auto, Context::Bound);
                print(&binder.namespace(&name, &context, require).await?, &context);
                match require {
                    Some(Require::True) => output::line("a create with no ID is refused"),
                    Some(Require::Warn) => output::line("a create with no ID gets a warning"),
                    Some(Require::False) | None => {}
                }
            }
            Bind::Serviceaccount { name, id } => {
                let context = Context::Bound(id);
                let changed =
                    binder.service_account(globals.connection()?, (&namespace, &name), &context);
                print(&changed.await?, &context);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl UnbindArgs {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let (binder, namespace) = self.patience.binder(globals).await?;
        let context = &Context::Unbound;
        match self.subject {
            Subject::Cluster => {
                switch(&binder, ClusterMode::default()).await?;
                if !install::end_repairer(&globals.cluster().await?).await? {
                    output::note("the repairer stays: the chart's value `repair` deploys it");
                }
            }
            Subject::Namespace { name } => print(
                &binder
                    .namespace(&name, context, Some(Require::False))
                    .await?,
                context,
            ),
            Subject::Serviceaccount { name } => {
                let changed =
                    binder.service_account(globals.connection()?, (&namespace, &name), context);
                print(&changed.await?, context);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Patience {
    /// With the namespace to work in.
    async fn binder(&self, globals: &Globals) -> anyhow::Result<(Binder, String)> {
        let given = globals.given_settings()?;
        let cluster = globals.cluster().await?;
        let namespace = globals.namespace(&cluster);
        Ok((Binder::new(cluster, given, self.timeout).await?, namespace))
    }
}

async fn switch(binder: &Binder, mode: ClusterMode) -> anyhow::Result<()> {
    for warning in binder.set_cluster_mode(mode).await? {
        output::warning(&warning);
    }
    if !mode.auto {
        output::line("cluster unbound");
        return Ok(());
    }
    output::line(if mode.fallback {
        "cluster in auto mode, with the fallback"
    } else {
        "cluster in auto mode"
    });
    Ok(())
}

/// The switch holds whether or not this succeeds.
async fn label_what_exists(globals: &Globals) {
    let report = relabelling::run(globals, async |site, _| relabel::repair_once(site).await).await;
    if !report.changes.is_empty() {
        output::line(&format!(
            "existing objects: {}",
            relabelling::tally(&report.changes)
        ));
    }
    if let Some(failure) = report.failure {
        output::warning(&format!(
            "cannot label all that exists, so run `earmark audit -A --fix`: {failure}"
        ));
    }
}

async fn deploy_repairer(
    globals: &Globals,
    choice: Option<Repair>,
    timeout: Duration,
) -> anyhow::Result<()> {
    let cluster = globals.cluster().await?;
    let set = install::set_repairer(&cluster, choice).await;
    let repairer = set.map_err(|failure| {
        failure.about("the cluster is in auto mode, but cannot get its repairer")
    })?;
    output::line(match repairer {
        Repairer::Set(Repair::Default) => {
            "repairer deployed. It may read every kind but Secrets, RBAC objects and admission policies, and a policy limits its writes to the instance label. `earmark audit -A --fix` labels the rest"
        }
        Repairer::Set(Repair::All) => {
            "repairer deployed. It may read and patch Secrets, RBAC objects and admission policies too, which is as strong as cluster-admin"
        }
        Repairer::Set(Repair::None) => {
            "no repairer: `earmark audit -A --fix` labels what is missed"
        }
        Repairer::Elsewhere => {
            "to label what is missed, keep `earmark audit -A --fix --watch` running beside the server"
        }
        Repairer::Helms => "the repairer stays as it is: the chart's value `repair` deploys it",
    });
    if matches!(repairer, Repairer::Set(Repair::Default | Repair::All))
        && let Err(failure) = install::await_repairer(&cluster, timeout).await
    {
        output::warning(&format!(
            "the repairer is not ready yet, see `earmark doctor`: {failure}"
        ));
    }
    Ok(())
}

fn print(changed: &Changed, context: &Context) {
    let subject = &changed.subject;
    (changed.warnings.iter()).for_each(|text| output::warning(text));
    output::line(&match context {
        Context::Bound(id) => format!("{subject} bound to {id}"),
        Context::Auto => format!("{subject} in auto mode"),
        Context::Unbound => format!("{subject} unbound"),
    });
    if changed.follows_cluster {
        output::note(&format!(
            "it is now in the cluster's auto mode: `kubectl label namespace {} earmark.dev/auto=false` opts it out",
            subject.name
        ));
    }
    if let (Some(old), Context::Bound(id)) = (&changed.former_binding, context)
        && old != id.as_str()
    {
        output::warning(&format!(
            "it was bound to {old}, and objects keep that ID: `earmark adopt {id} --from {old}` moves them"
        ));
    }
}

fn account(text: &str) -> Result<String, String> {
    match text.split('.').all(|part| namespace(part).is_ok()) {
        true => Ok(text.to_owned()),
        false => Err("give the ServiceAccount's name alone, and its namespace with -n".into()),
    }
}
