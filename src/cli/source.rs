//! `--chart` and `-k`: manifests that another program renders.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

use super::{
    chart::{ChartArgs, HEADING, release_name},
    globals::Globals,
    input::InputArgs,
    output,
};
use crate::{
    applier::{Source, rendered_input},
    helm::{self, Helm},
    model::Failure,
};

#[derive(clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    pub files: InputArgs,
    /// A kustomization's directory, to render with kubectl or kustomize
    #[arg(short, long, value_name = "DIR", conflicts_with_all = ["filename", "recursive", "chart"])]
    kustomize: Option<PathBuf>,
    /// A Helm chart to render with helm: a directory, an archive, repo/name or oci://…
    #[arg(id = "chart", long, help_heading = HEADING, value_name = "CHART", conflicts_with_all = ["filename", "recursive"], value_parser = NonEmptyStringValueParser::new())]
    reference: Option<String>,
    #[command(flatten)]
    pub chart: ChartArgs,
    /// Take over this Helm release in -n, and then retire it
    #[arg(long, help_heading = HEADING, value_name = "RELEASE", value_parser = release_name)]
    pub from_helm: Option<String>,
}

impl SourceArgs {
    /// Whether any flag speaks of manifests.
    pub fn is_given(&self) -> bool {
        self.files.names_files()
            || self.kustomize.is_some()
            || self.reference.is_some()
            || self.from_helm.is_some()
            || self.chart.is_given()
    }

    /// Reads what can be read without the cluster.
    pub async fn read(&self, globals: &Globals) -> Result<Source, Failure> {
        let pairs = self.files.pairs()?;
        if let Some(reference) = &self.reference {
            let helm = Helm::prepare(self.chart.chart(reference), globals.connection()?).await?;
            return Ok(Source::Chart(helm.into(), pairs));
        } else if self.chart.is_given() {
            return Err(Failure::bad_input(
                "--values, --set, --version, --release and Helm's other flags need --chart",
            ));
        } else if let Some(folder) = &self.kustomize {
            let rendered = helm::kustomize(folder).await?;
            (rendered.warnings.iter()).for_each(|text| output::warning(text));
            return rendered_input(rendered, &pairs).map(|input| Source::Manifests(input.into()));
        } else if !self.files.names_files() {
            return Err(Failure::bad_input(
                "name the manifests with -f, --chart or -k; `-f -` reads stdin",
            ));
        }
        let input = self.files.read_all_that_parses()?;
        if input.manifests.is_empty() {
            Failure::together(input.problems)?;
            return Err(Failure::bad_input(
                "the input holds no objects: check the command that made it. To remove the instance, use `earmark delete`",
            ));
        }
        Ok(Source::Manifests(input.into()))
    }
}
