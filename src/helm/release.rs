//! A release as Helm prints it, and as its Secrets hold it. Each Secret holds one revision, and has
//! its number and status as labels. No I/O.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use super::sources::{self, Source};
use crate::{
    model::{
        Failure, Manifest, Metadata, ObjectExt, ObjectKey, Packed,
        revision::{ChartInfo, Release, Values},
    },
    tag,
};

/// One revision that Helm stored.
pub struct HelmRevision {
    pub number: u64,
    pub namespace: String,
    pub is_deployed: bool,
    pub has_succeeded: bool,
    pub time: Option<Timestamp>,
    pub chart: ChartInfo,
    pub release: Release,
    /// With the hooks.
    pub manifests: Vec<Manifest<Packed>>,
}

/// `V` holds values, or skips them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ReleaseJson<V: Default = Option<Map<String, Value>>> {
    version: u64,
    namespace: String,
    info: Info,
    chart: ChartJson<V>,
    config: V,
    manifest: String,
    hooks: Option<Vec<Hook>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    status: String,
    description: String,
    last_deployed: String,
    notes: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChartJson<V: Default> {
    metadata: ChartMetadata,
    values: V,
    files: Option<Vec<File>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChartMetadata {
    name: String,
    version: String,
    app_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    name: String,
    /// In base64.
    data: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    path: String,
    manifest: String,
}

pub(super) struct CrdFile {
    path: String,
    content: Vec<u8>,
}

impl CrdFile {
    pub fn source(&self) -> Source<'_> {
        let Self { path, content } = self;
        Source { path, content }
    }
}

impl<V: Default> ReleaseJson<V> {
    /// The manifests, and then the hooks.
    pub fn sources(&self) -> Vec<Source<'_>> {
        let mut sources = sources::split(self.manifest.as_bytes());
        sources.extend(self.hooks.iter().flatten().map(|hook| Source {
            path: &hook.path,
            content: hook.manifest.as_bytes(),
        }));
        sources
    }

    /// The manifests in the chart's own `crds/`. A release lacks its subcharts'.
    pub fn crd_files(&self) -> Vec<CrdFile> {
        let is_manifest = |file: &&File| {
            let name = file.name.to_ascii_lowercase();
            file.name.starts_with("crds/")
                && [".yaml", ".yml", ".json"]
                    .iter()
                    .any(|end| name.ends_with(end))
        };
        let read = |file: &File| {
            let bytes = BASE64_STANDARD.decode(file.data.as_deref().unwrap_or_default());
            CrdFile {
                path: format!("{}/{}", self.chart.metadata.name, file.name),
                content: bytes.unwrap_or_default(),
            }
        };
        self.chart
            .files
            .iter()
            .flatten()
            .filter(is_manifest)
            .map(read)
            .collect()
    }

    pub fn chart_info(&self) -> ChartInfo {
        let metadata = &self.chart.metadata;
        ChartInfo {
            title: format!("{}-{}", metadata.name, metadata.version),
            app_version: metadata.app_version.clone(),
            digest: String::new(),
        }
    }
}

impl ReleaseJson {
    pub fn into_release(self) -> Release {
        Release {
            values: Some(Values {
                given: self.config.unwrap_or_default(),
                defaults: self.chart.values.map_or(Value::Null, Value::Object),
            }),
            notes: self.info.notes,
            is_imported: false,
        }
    }
}

impl HelmRevision {
    /// `stored` is the Secret's `data.release`.
    pub(super) fn decode(stored: &str) -> Result<Self, Failure> {
        let json: ReleaseJson = tag::decode_release(stored, true).ok_or_else(|| {
            Failure::bad_input(
                "it is damaged, unpacks to over 16 MiB, or holds no release of Helm 3 or 4",
            )
        })?;
        let (manifests, problems) = sources::read(&json.sources()).finish_packed();
        Failure::together(problems)?;
        let Info {
            status,
            description,
            ..
        } = &json.info;
        Ok(Self {
            number: json.version,
            namespace: json.namespace.clone(),
            is_deployed: status == "deployed",
            // A rollback calls the revision that it leaves superseded, even one that failed.
            has_succeeded: status == "deployed"
                || (status == "superseded" && !description.contains("\" failed: ")),
            time: json.info.last_deployed.parse().ok(),
            chart: json.chart_info(),
            manifests,
            release: Release {
                is_imported: true,
                ..json.into_release()
            },
        })
    }
}

/// The namespace that a stored revision installs into, and its manifests, hooks and CRDs as they name
/// themselves. What Helm could not have applied either names nothing.
pub fn listed_objects(stored: &str, is_secret: bool) -> Option<(String, Vec<ObjectKey>)> {
    let json: ReleaseJson<IgnoredAny> = tag::decode_release(stored, is_secret)?;
    let crds = json.crd_files();
    let mut files = json.sources();
    files.extend(crds.iter().map(CrdFile::source));
    let (manifests, _) = sources::read(&files).finish_packed();
    let keys = (manifests.iter()).map(|own| own.object.head().reference().key());
    Some((json.namespace, keys.collect()))
}

pub(super) fn number(secret: &Metadata) -> u64 {
    let label = secret.label("version");
    label.and_then(|text| text.parse().ok()).unwrap_or(0)
}

pub(super) fn status(secret: &Metadata) -> &str {
    secret.label("status").unwrap_or("unknown")
}

/// Among a release's Secrets, oldest first, the position of the one that Helm would upgrade from.
pub(super) fn current(secrets: &[Metadata]) -> Result<usize, String> {
    let deployed = secrets.iter().rposition(|own| status(own) == "deployed");
    match secrets.last().map_or("unknown", status) {
        "deployed" | "failed" | "superseded" => Ok(deployed.unwrap_or(secrets.len() - 1)),
        "uninstalled" => Err("it is uninstalled: apply without --from-helm".to_owned()),
        other => Err(format!(
            "it is in the middle of an operation ({}): wait for Helm to finish, or end the operation with `helm rollback`",
            crate::model::printable(other)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deployed_revision_counts_unless_helm_is_at_work() {
        for (statuses, expected) in [
            ("deployed", Some(0)),
            ("superseded deployed failed failed", Some(1)),
            ("failed failed", Some(1)),
            ("deployed pending-upgrade", None),
            ("pending-install", None),
            ("deployed pending-rollback", None),
            ("uninstalling", None),
            ("superseded uninstalled", None),
            ("", None),
        ] {
            let secret = |status: &str| Metadata {
                labels: [("status".to_owned(), status.to_owned())].into(),
                ..Metadata::default()
            };
            let secrets: Vec<_> = statuses.split_whitespace().map(secret).collect();
            assert_eq!(current(&secrets).ok(), expected, "{statuses}");
        }
    }

    #[test]
    fn a_damaged_release_is_refused() {
        let failure = HelmRevision::decode("bm90IGd6aXA=").err().unwrap();
        assert!(failure.refused && failure.message.contains("damaged"));
    }
}
