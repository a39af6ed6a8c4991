//! Rendering a chart with the user's `helm`.
//!
//! Helm makes a dry run of an install or an upgrade, with its storage in memory and the last release
//! on its stdin. So it counts the revision, reuses values and looks objects up as it always does, and
//! nothing that it renders touches the disk. With that storage it checks no object against the
//! cluster, which would cost a request each, and fail on a kind that is yet to come.

use std::{fs, io, path::Path};

use serde_json::{Value, json};

use super::{
    Capabilities, Chart, Rendered, Target,
    chart::STDIN,
    command::{HOW_TO_GET, helm, run},
    pipes,
    program::Printed,
    release::{CrdFile, ReleaseJson},
    sources,
};
use crate::{
    bundle::to_yaml,
    cluster::Connection,
    model::{
        Failure,
        revision::{ChartInfo, Release},
    },
    private_folder::PrivateFolder,
};

/// The user's Helm, ready to render one chart.
pub struct Helm {
    /// Its reference is a folder or an archive on this machine.
    pub chart: Chart,
    connection: Connection,
    /// Of a chart from an OCI registry.
    digest: String,
    /// For a pulled chart and for piped values. Only the user can read it.
    _folder: Option<PrivateFolder>,
}

impl Helm {
    /// Pulls a remote chart, so that every render of this run is of the same one.
    pub async fn prepare(mut chart: Chart, connection: Connection) -> Result<Self, Failure> {
        let is_remote = chart.repo.is_some() || !is_path(&chart.reference);
        let (mut folder, mut digest) = (None, String::new());
        if is_remote || pipes::has_any(&chart) {
            let folder = folder.insert(PrivateFolder::new("earmark-chart-").map_err(no_room)?);
            pipes::copy(&mut chart, folder)?;
            if is_remote {
                (chart.reference, digest) = pull(&chart, folder.path()).await?;
                chart.verifies = false;
            }
        }
        Ok(Self {
            chart,
            connection,
            digest,
            _folder: folder,
        })
    }

    /// `capabilities` is awaited only for a chart whose subcharts have `crds/`.
    pub async fn render(
        &self,
        target: &Target<'_>,
        capabilities: impl Future<Output = Result<Capabilities, Failure>>,
    ) -> Result<Rendered, Failure> {
        let (printed, shown) = if self.chart.updates_dependencies {
            (self.dry_run(target).await?, self.subchart_crds().await?)
        } else {
            let (printed, shown) = futures::join!(self.dry_run(target), self.subchart_crds());
            (printed?, shown?)
        };
        // Updating the dependencies prints its progress first.
        let mut lines = printed
            .stdout
            .trim_ascii_end()
            .rsplit(|byte| *byte == b'\n');
        let json: ReleaseJson = serde_json::from_slice(lines.next().unwrap_or_default())
            .map_err(|_| Failure::bad_input(format!("helm printed no release: {HOW_TO_GET}")))?;
        let files = json.crd_files();
        let all_files;
        let mut crds: Vec<_> = files.iter().map(CrdFile::source).collect();
        if sources::has_more_than(&shown, &crds) {
            // Only Helm knows which subcharts the values turn on.
            all_files = self.template(target, &capabilities.await?).await?;
            crds = sources::split(&all_files);
            crds.retain(|source| source.is_in_crds(&shown));
        }
        let rendered = Rendered::of_chart(&crds, &json.sources(), &printed.warnings);
        Ok(Rendered {
            chart: ChartInfo {
                digest: self.digest.clone(),
                ..json.chart_info()
            },
            release: Some(json.into_release()),
            ..rendered
        })
    }

    /// For a chart that cannot be rendered before its own CRDs exist. `shown` is from [`Self::crds`].
    pub async fn render_client_side(
        &self,
        target: &Target<'_>,
        capabilities: &Capabilities,
        shown: &[u8],
    ) -> Result<Rendered, Failure> {
        let printed = self.template(target, capabilities).await?;
        let (crds, templates): (Vec<_>, Vec<_>) =
            (sources::split(&printed).into_iter()).partition(|source| source.is_in_crds(shown));
        Ok(Rendered {
            release: Some(Release::default()),
            ..Rendered::of_chart(&crds, &templates, &[])
        })
    }

    /// The content of all `crds/`, without rendering. It includes subcharts that are turned off.
    pub async fn crds(&self) -> Result<Vec<u8>, Failure> {
        Ok(run(&mut helm(&self.chart.show_crds()), None).await?.stdout)
    }

    /// The same, or nothing for a folder that is seen to have no subcharts.
    async fn subchart_crds(&self) -> Result<Vec<u8>, Failure> {
        let chart = Path::new(&self.chart.reference);
        if chart.is_dir() && !chart.join("charts").exists() {
            return Ok(Vec::new());
        }
        self.crds().await
    }

    async fn dry_run(&self, target: &Target<'_>) -> Result<Printed, Failure> {
        let mut command = helm(&self.chart.dry_run(&self.connection, target));
        if !target.is_upgrade {
            return run(&mut command, reused_values(target).as_deref()).await;
        }
        let last = target.reused.cloned().unwrap_or_default();
        let releases = json!([{
            "name": target.release,
            "namespace": target.namespace,
            "version": target.revision.saturating_sub(1).max(1),
            "info": {"status": "deployed"},
            "config": last.given,
            "chart": {"metadata": {"name": target.release, "version": "0.0.0"}, "values": last.defaults},
        }]);
        command.env("HELM_MEMORY_DRIVER_DATA", STDIN);
        run(&mut command, Some(&to_yaml(&releases))).await
    }

    async fn template(
        &self,
        target: &Target<'_>,
        capabilities: &Capabilities,
    ) -> Result<Vec<u8>, Failure> {
        let mut command = helm(&self.chart.template(&self.connection, target, capabilities));
        let printed = run(&mut command, reused_values(target).as_deref()).await?;
        Ok(printed.stdout)
    }
}

fn reused_values(target: &Target<'_>) -> Option<String> {
    (target.reused).map(|last| to_yaml(&Value::Object(last.given.clone())))
}

/// As Helm tells a path from a chart's name in a repository.
fn is_path(reference: &str) -> bool {
    reference.starts_with(['.', '/']) || Path::new(reference).exists()
}

/// Returns the archive's path, and its digest if it came from an OCI registry.
async fn pull(chart: &Chart, folder: &Path) -> Result<(String, String), Failure> {
    let printed = run(&mut helm(&chart.pull(&folder.to_string_lossy())), None).await?;
    let stdout = String::from_utf8_lossy(&printed.stdout);
    let mut lines = stdout
        .lines()
        .chain(printed.warnings.iter().map(String::as_str));
    let digest = lines.find_map(|line| line.strip_prefix("Digest: "));
    let files = fs::read_dir(folder).map_err(no_room)?.flatten();
    let mut paths = files.map(|file| file.path().to_string_lossy().into_owned());
    let archive = paths.find(|path| !path.ends_with(".prov") && !pipes::is_copy(path));
    let archive =
        archive.ok_or_else(|| Failure::bad_input("helm pulled no chart: check --chart"))?;
    Ok((archive, digest.unwrap_or_default().to_owned()))
}

fn no_room(error: io::Error) -> Failure {
    Failure::bad_input(format!(
        "cannot use a temporary directory for the chart: {error}. Check TMPDIR"
    ))
}
