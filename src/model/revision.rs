//! What an apply leaves for a rollback. These types are the stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ObjectRef, Packed, record::Outcome};

/// What the record says of a revision. It holds nothing of the manifests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RevisionInfo {
    pub revision: u64,
    pub outcome: Outcome,
    /// The user, as the API server names them.
    pub by: String,
    pub time: Timestamp,
    #[serde(flatten)]
    pub chart: ChartInfo,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// The revision that a rollback went to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback_to: Option<u64>,
    /// How many Secrets hold it.
    pub pieces: usize,
}

/// The chart that a revision was rendered from. Empty for plain manifests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartInfo {
    /// Its name and version, as `helm history` shows them.
    #[serde(rename = "chart", skip_serializing_if = "String::is_empty")]
    pub title: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    /// Of a chart from an OCI registry.
    #[serde(rename = "chartDigest", skip_serializing_if = "String::is_empty")]
    pub digest: String,
}

/// A revision's content, which is stored only in Secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision<M = Packed> {
    /// Every member's, and the hooks.
    pub manifests: Vec<M>,
    /// The members whose manifest is not known. A rollback leaves them as they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spared: Vec<ObjectRef>,
    /// Only of a chart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
}

/// What Helm keeps of a release besides its manifests. Any of it may be secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Release {
    /// `None` if the values that the instance runs with are not known.
    pub values: Option<Values>,
    pub notes: String,
    /// Helm applied these manifests, and may have passed over fields that their kinds do not have.
    pub is_imported: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Values {
    /// The user's, merged.
    pub given: Map<String, Value>,
    /// The chart's own. `--reuse-values` keeps them too.
    pub defaults: Value,
}
