//! The manifest that an object was last written from, for the few updates that depend on it.

use serde_json::Value;

use crate::{
    applier::write::Writer,
    cluster::{ApiError, Refusal},
    model::{ObjectExt, Reason, record::Outcome},
    plan::write::{manifest, step::Step},
    store::revision,
};

impl Writer<'_> {
    /// `None` if no revision has it.
    pub async fn earlier_manifest(self, step: &Step) -> Result<Option<Value>, ApiError> {
        let (record, key) = (&self.instance.record, step.object().key());
        let Some(entry) = self.instance.inventory.get(&key) else {
            return Ok(None);
        };
        if manifest::is_same_digest(&entry.digest, &step.wanted.digest) {
            return Ok(Some(step.wanted.manifest.open()));
        }
        for info in record.revisions.iter().rev() {
            let has_succeeded = info.outcome == Outcome::Succeeded;
            let manifests = match revision::load(&self.context.cluster, record, info).await {
                Ok(revision) => revision.manifests,
                Err(failure) if matches!(failure.reason, Reason::Unavailable | Reason::Timeout) => {
                    return Err(ApiError::refused(Refusal::Other, &failure.message));
                }
                Err(_) => Vec::new(),
            };
            let own = (manifests.iter()).find(|own| own.head().reference().key() == key);
            if let Some(mut own) = own.map(|own| own.open()) {
                // What was imported from Helm has no digest yet.
                let is_imported = entry.digest.is_empty() && has_succeeded;
                if is_imported
                    || manifest::is_same_digest(&entry.digest, &manifest::digest(&mut own))
                {
                    return Ok(Some(own));
                }
            }
            if has_succeeded {
                break;
            }
        }
        Ok(None)
    }
}
