use std::process::ExitCode;

use super::{
    globals::{Globals, KindArgs},
    output::{self, ManifestFormat},
};
use crate::{
    cluster::Cluster,
    inspect::{
        export::export,
        instance_objects::{self, Query},
    },
    model::{InstanceId, Kind, ObjectExt},
};

const EXAMPLES: &str = "\
Examples:
  earmark export web-1 -n shop --skip-kinds secrets > web.yaml
  earmark export web-1 -n shop | earmark apply web-2 -n staging -f -";

/// Print an instance as manifests that can be applied elsewhere, with the values of its Secrets
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's ID
    id: InstanceId,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    kinds: KindArgs,
    /// YAML documents, or one JSON List
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: ManifestFormat,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let find_record = async |cluster: &Cluster, namespace: &str| {
            instance_objects::find_record(cluster, namespace, &self.id, self.all_namespaces).await
        };
        let (session, record) = globals.session_and(find_record).await?;
        let query = Query {
            id: &self.id,
            namespace: &session.namespace,
            label_key: &session.settings.label_key,
            everywhere: self.all_namespaces,
        };
        let filter = self.kinds.filter();
        let bundle = export(
            &session.cluster,
            &session.catalog,
            &query,
            record,
            &session.settings,
            &filter,
        )
        .await?;
        bundle
            .warnings
            .iter()
            .for_each(|text| output::warning(text));
        let secrets = bundle
            .objects
            .iter()
            .filter(|object| object.group_kind().is(Kind::Secret));
        match secrets.count() {
            0 if bundle.objects.is_empty() => output::warning("there is nothing to export"),
            0 => {}
            count => output::warning(&format!(
                "the export holds Secrets ({count}) with their values: keep it private, or add --skip-kinds secrets"
            )),
        }
        output::manifests(self.output, bundle.objects);
        match bundle.incomplete {
            Some(failure) => Err(failure.into()),
            None => Ok(ExitCode::SUCCESS),
        }
    }
}
