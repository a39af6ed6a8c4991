//! `--chart` and `-k`: manifests that another program renders.

use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;

use super::{globals::Globals, input::InputArgs, output};
use crate::{
    applier::{Source, rendered_input},
    helm::{self, Chart, Helm},
    model::Failure,
};

#[derive(clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    pub files: InputArgs,
    /// A kustomization's folder, to render with kubectl or kustomize
    #[arg(short, long, value_name = "DIR", conflicts_with_all = ["filename", "recursive", "chart"])]
    kustomize: Option<PathBuf>,
    /// A Helm chart to render with helm: a folder, an archive, repo/name or oci://…
    #[arg(long, help_heading = HEADING, conflicts_with_all = ["filename", "recursive"], value_parser = NonEmptyStringValueParser::new())]
    chart: Option<String>,
    /// The chart's version, or a range [default: the latest]
    #[arg(long, help_heading = HEADING)]
    version: Option<String>,
    /// The repository that holds the chart
    #[arg(long, help_heading = HEADING, value_name = "URL")]
    repo: Option<String>,
    /// A file of values, or - for stdin; repeatable
    #[arg(long, help_heading = HEADING, value_name = "FILE", value_parser = NonEmptyStringValueParser::new())]
    values: Vec<String>,
    /// Values, as for Helm: a=1,b.c=2
    #[arg(long, help_heading = HEADING, value_name = "PAIRS")]
    set: Vec<String>,
    /// Values that stay strings
    #[arg(long, help_heading = HEADING, value_name = "PAIRS")]
    set_string: Vec<String>,
    /// Values from files: a=PATH
    #[arg(long, help_heading = HEADING, value_name = "PAIRS")]
    set_file: Vec<String>,
    /// Values as JSON: a=[1,2]
    #[arg(long, help_heading = HEADING, value_name = "PAIRS")]
    set_json: Vec<String>,
    /// The name that the templates see [default: that of --from-helm, then the last used, then the ID]
    #[arg(long, help_heading = HEADING, value_name = "NAME", value_parser = release_name)]
    pub release: Option<String>,
    /// Take over this Helm release in -n, and then retire it
    #[arg(long, help_heading = HEADING, value_name = "RELEASE", value_parser = release_name)]
    pub from_helm: Option<String>,
}

const HEADING: &str = "Helm";

fn release_name(text: &str) -> Result<String, String> {
    helm::check_release_name(text).map(|()| text.to_owned())
}

impl SourceArgs {
    /// Whether any flag speaks of manifests.
    pub fn is_given(&self) -> bool {
        self.files.names_files()
            || self.kustomize.is_some()
            || self.chart.is_some()
            || self.from_helm.is_some()
            || self.needs_chart()
    }

    fn needs_chart(&self) -> bool {
        let flags = [&self.version, &self.repo, &self.release];
        self.chart("").has_values() || flags.iter().any(|flag| flag.is_some())
    }

    fn chart(&self, reference: &str) -> Chart {
        // Helm takes `--values a.yaml,b.yaml`.
        let split = |files: &String| match Path::new(files).exists() {
            true => vec![files.clone()],
            false => files.split(',').map(str::to_owned).collect(),
        };
        Chart {
            reference: reference.to_owned(),
            version: self.version.clone(),
            repo: self.repo.clone(),
            values: self.values.iter().flat_map(split).collect(),
            set: self.set.clone(),
            set_string: self.set_string.clone(),
            set_file: self.set_file.clone(),
            set_json: self.set_json.clone(),
        }
    }

    /// Reads what can be read without the cluster.
    pub async fn read(&self, globals: &Globals) -> Result<Source, Failure> {
        let pairs = self.files.pairs()?;
        if let Some(reference) = &self.chart {
            let helm = Helm::find(self.chart(reference), globals.connection()?).await?;
            return Ok(Source::Chart(helm.into(), pairs));
        } else if self.needs_chart() {
            return Err(Failure::bad_input(
                "--values, --set and its like, --version, --repo and --release need --chart",
            ));
        } else if let Some(folder) = &self.kustomize {
            let rendered = helm::kustomize(folder).await?;
            (rendered.warnings.iter()).for_each(|text| output::warning(text));
            return rendered_input(rendered, &pairs).map(Source::Manifests);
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
        Ok(Source::Manifests(input))
    }
}
