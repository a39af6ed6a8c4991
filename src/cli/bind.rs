//! `earmark bind` and `earmark unbind`.

use std::{process::ExitCode, time::Duration};

use super::{
    globals::{Globals, duration, namespace},
    output,
};
use crate::{
    model::{ClusterMode, InstanceId},
    relabel::binding::{Binder, Changed, Context},
};

const EXAMPLES: &str = "\
Examples:
  earmark bind cluster --auto
  earmark bind namespace shop shop-1
  earmark bind namespace sites --auto
  earmark bind serviceaccount deployer shop-1 -n ci";

/// Tag all that is created in the cluster, in a namespace, or by a ServiceAccount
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
    /// Put every namespace in auto mode, present and future
    #[command(
        after_help = "A binding still wins, and the label earmark.dev/auto=false opts a namespace out."
    )]
    Cluster {
        /// Make each application that a deployer marks an instance, such as a Helm release
        #[arg(long, required = true)]
        auto: bool,
        /// Give all the rest of a namespace the ID namespace__NAME, until `unbind cluster`
        #[arg(long)]
        fallback: bool,
    },
    /// Tag all that any client creates in a namespace
    #[command(visible_alias = "ns", after_help = EXAMPLES)]
    Namespace {
        /// The namespace
        #[arg(value_name = "NS", value_parser = namespace)]
        name: String,
        /// The instance
        #[arg(required_unless_present = "auto")]
        id: Option<InstanceId>,
        /// Make each application in it that a deployer marks an instance, such as a Helm release
        #[arg(long, conflicts_with = "id")]
        auto: bool,
    },
    /// Tag all that a ServiceAccount creates, in any namespace and at cluster scope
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
    /// End the cluster's auto mode; namespaces keep their own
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
            Bind::Cluster { auto, fallback } => {
                switch(&binder, ClusterMode { auto, fallback }).await?;
            }
            Bind::Namespace { name, id, .. } => {
                let context = id.map_or(Context::Auto, Context::Bound);
                print(&binder.namespace(&name, &context).await?, &context);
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
            Subject::Cluster => switch(&binder, ClusterMode::default()).await?,
            Subject::Namespace { name } => print(&binder.namespace(&name, context).await?, context),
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
    output::line(
        "To tag what exists already, run `earmark audit -A --fix`. With `--dry-run` it shows the plan and writes nothing.",
    );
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
