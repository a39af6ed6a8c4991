//! Whether a kind that discovery lacks still has a CRD.

use serde_json::Value;

use super::Cluster;
use crate::model::{Failure, GroupKind, Kind, ObjectExt, Reason, Stub};

impl Cluster {
    /// Succeeds if a kind that is not served has no CRD, and so no objects either.
    pub async fn check_undefined(&self, kind: &GroupKind) -> Result<(), Failure> {
        if !kind.group.contains('.') || !kind.is_custom() {
            return Ok(());
        }
        let of_group = |Stub { metadata }| {
            let (_, group) = metadata.name.split_once('.')?;
            (group == kind.group).then_some(metadata.name)
        };
        let definitions = Kind::Crd.resource();
        for name in self.list_mapped(definitions, "", "", of_group).await? {
            let definition = self
                .get::<Value>(definitions, "", &name)
                .await?
                .unwrap_or_default();
            // A CRD whose names were refused has never been served.
            if definition.text("/status/acceptedNames/kind") == kind.kind {
                let cause = format!(
                    "the CRD {name} serves no version, so whether it exists is unknown: serve one again"
                );
                return Err(Failure::new(Reason::Unavailable, cause));
            }
        }
        Ok(())
    }
}
