//! Running the user's `helm`, and reading what it rendered.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use tokio::process::Command;

use super::{
    Chart, Reach, Target, pipes,
    program::{self, Printed},
};
use crate::{
    bundle::Reader,
    cluster::Connection,
    model::{Failure, Manifest, ObjectExt, Packed},
    private_folder::PrivateFolder,
};

const HOW_TO_GET: &str = "see https://helm.sh/docs/intro/install/";
/// The first with `--dry-run=server`.
const OLDEST: (u32, u32) = (3, 13);
/// These would send Helm to another cluster, or as someone else.
const OVERRIDES: [&str; 8] = [
    "HELM_KUBEAPISERVER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBEASUSER",
    "HELM_KUBECAFILE",
    "HELM_KUBECONTEXT",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBETOKEN",
];
/// What Helm says of any chart from a registry, and of any with `crds/`, which the applier sees to.
const NOISE: [&str; 3] = ["Pulled: ", "Digest: ", "contains CRDs. Rendering may fail"];

/// The user's Helm, ready to render one chart.
pub struct Helm {
    pub chart: Chart,
    connection: Connection,
    major_version: u32,
    /// For what is rendered and for piped values. Only the user can read it.
    folder: PrivateFolder,
}

#[derive(Default)]
pub struct Rendered {
    pub manifests: Vec<Manifest<Packed>>,
    pub problems: Vec<Failure>,
    pub warnings: Vec<String>,
    /// The names of the CRDs from `crds/`.
    pub crds: BTreeSet<String>,
}

/// As in `Chart.yaml`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ChartMetadata {
    name: String,
    version: String,
}

impl ChartMetadata {
    /// As `helm history` shows it.
    pub(super) fn title(&self) -> String {
        format!("{}-{}", self.name, self.version)
    }
}

impl Rendered {
    pub(super) fn of(reader: Reader, mut warnings: Vec<String>) -> Self {
        warnings.extend_from_slice(reader.warnings());
        let (manifests, problems) = reader.finish_packed();
        Self {
            manifests,
            problems,
            warnings,
            crds: BTreeSet::new(),
        }
    }
}

impl Helm {
    pub async fn find(mut chart: Chart, connection: Connection) -> Result<Self, Failure> {
        let printed = run(&["version", "--short"].map(str::to_owned)).await?;
        let text = String::from_utf8_lossy(&printed.stdout);
        let version = version(&text).filter(|version| *version >= OLDEST);
        let Some((major_version, _)) = version else {
            return Err(Failure::bad_input(format!(
                "--chart needs Helm {}.{} or later, and this is {:?}: {HOW_TO_GET}",
                OLDEST.0,
                OLDEST.1,
                text.trim()
            )));
        };
        let mut folder = PrivateFolder::new("earmark-chart-").map_err(no_room)?;
        pipes::copy(&mut chart, &mut folder)?;
        Ok(Self {
            chart,
            connection,
            major_version,
            folder,
        })
    }

    pub async fn render(
        &self,
        target: &Target<'_>,
        reach: &Reach<'_>,
    ) -> Result<Rendered, Failure> {
        let output = tempfile::tempdir_in(self.folder.path()).map_err(no_room)?;
        let (chart, folder) = (&self.chart, output.path().to_string_lossy());
        let words = chart.template(self.major_version, &self.connection, target, reach, &folder);
        let printed = run(&words).await?;
        let (mut reader, mut files) = (Reader::default(), Vec::new());
        list_files(output.path(), &mut files).map_err(no_room)?;
        files.sort();
        for file in files {
            let name = file.strip_prefix(&output).unwrap_or(&file).display();
            reader.read(
                &format!("{name} (rendered)"),
                &fs::read(&file).map_err(no_room)?,
            );
        }
        let warnings = printed.warnings.iter();
        let warnings = warnings.filter(|line| !NOISE.iter().any(|noise| line.contains(noise)));
        let warnings = warnings.map(|line| format!("helm: {line}")).collect();
        let mut rendered = Rendered::of(reader, warnings);
        // Several subcharts may ship one CRD, and Helm installs the first.
        let mut crds = BTreeSet::new();
        rendered.manifests.retain(|Manifest { object, origin }| {
            let object = object.head();
            !(is_in_crds(&origin.file) && object.group_kind().is_crd())
                || crds.insert(object.name().to_owned())
        });
        Ok(Rendered { crds, ..rendered })
    }

    /// The chart's name and version. A folder tells them without another run of Helm.
    pub async fn title(&self) -> Result<String, Failure> {
        let own = Path::new(&self.chart.reference).join("Chart.yaml");
        let text = match fs::read(own).ok().filter(|_| self.chart.repo.is_none()) {
            Some(text) => text,
            None => run(&self.chart.show("chart")).await?.stdout,
        };
        let metadata = serde_saphyr::from_slice::<ChartMetadata>(&text);
        Ok(metadata.map(|chart| chart.title()).unwrap_or_default())
    }

    /// What is in `crds/`, without rendering. It includes that of subcharts which are turned off.
    pub async fn crds(&self) -> Result<Vec<Manifest<Packed>>, Failure> {
        let mut reader = Reader::default();
        reader.read("crds", &run(&self.chart.show("crds")).await?.stdout);
        Ok(reader.finish_packed().0)
    }
}

async fn run(words: &[String]) -> Result<Printed, Failure> {
    let mut command = Command::new("helm");
    for name in OVERRIDES {
        command.env_remove(name);
    }
    program::run(command.args(words)).await?.ok_or_else(|| {
        Failure::bad_input(format!(
            "--chart needs helm, which is not on the PATH. To install Helm, {HOW_TO_GET}"
        ))
    })
}

fn no_room(error: io::Error) -> Failure {
    Failure::bad_input(format!(
        "cannot use a temporary folder for the chart: {error}. Check TMPDIR"
    ))
}

fn list_files(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => list_files(&entry.path(), files)?,
            false => files.push(entry.path()),
        }
    }
    Ok(())
}

/// The major and minor number of a text such as `v3.19.0+g3d8990f`.
fn version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.trim().trim_start_matches('v').split(['.', '+', '-']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// For a path such as `shop/charts/db/crds/a.yaml`.
fn is_in_crds(path: &str) -> bool {
    let mut folders = path.split('/').skip(1).step_by(2);
    folders.find(|name| *name != "charts") == Some("crds")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_crds_folder_of_a_chart_or_subchart_counts() {
        for (path, expected) in [
            ("shop/crds/a.yaml", true),
            ("shop/charts/db/charts/x/crds/more/a.yaml", true),
            ("shop/templates/crds/a.yaml", false),
            ("shop/templates/x/crds/a.yaml", false),
            ("crds/templates/a.yaml", false),
            ("shop/charts/crds/templates/a.yaml", false),
        ] {
            assert_eq!(is_in_crds(path), expected, "{path}");
        }
    }

    #[test]
    fn a_version_is_read_from_its_start() {
        assert_eq!(version("v3.19.0+g3d8990f\n"), Some((3, 19)));
        assert_eq!(version("v4.2+unreleased"), Some((4, 2)));
        assert_eq!(version("Client: v2.17.0"), None);
    }

    #[test]
    fn a_version_that_looks_like_a_number_stays_as_written() {
        let chart: ChartMetadata = serde_saphyr::from_str("name: a\nversion: 1.0\n").unwrap();
        assert_eq!(chart.title(), "a-1.0");
    }
}
