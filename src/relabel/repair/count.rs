//! Counting what is attributed. No watch shows that, so it is listed, and seldom: this is the
//! repairer's only work that grows with the cluster. The same lists show a change of hands that
//! happened while no repairer ran.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::sleep;

use super::{Repairer, ledger::stale_id};
use crate::{
    model::{Live, Stub, Trait, names::RECORD_LABEL},
    relabel::listing,
    tag,
};

/// In seconds. A count follows a change in what is untagged, within these bounds.
const SHORTEST_PAUSE: u64 = 60;
const LONGEST_PAUSE: u64 = 3600;
/// The pause is longer where counting would otherwise read more objects a second than this.
const OBJECTS_A_SECOND: u64 = 20;

impl Repairer<'_> {
    pub(super) async fn count(&self) {
        let mut looked_again = 0;
        loop {
            while !self.ledger().is_current() {
                sleep(Duration::from_secs(1)).await;
            }
            let untagged = self.ledger().untagged().clone();
            let mut pause = SHORTEST_PAUSE;
            let counted = self.count_attributed().await;
            if let Some(counts) = &counted {
                pause = pause.max(counts.values().sum::<u64>() / OBJECTS_A_SECOND);
                self.options.metrics.show_attributed(counts);
            }
            let start = self.now();
            let mut is_outdated = counted.is_none();
            loop {
                sleep(Duration::from_secs(SHORTEST_PAUSE)).await;
                let (now, mut ledger) = (self.now(), self.ledger());
                if now >= looked_again + LONGEST_PAUSE {
                    ledger.look_again(now);
                    looked_again = now;
                }
                is_outdated |= *ledger.untagged() != untagged
                    || self.options.metrics.take_has_labelled()
                    || now >= start + LONGEST_PAUSE;
                if is_outdated && now >= start + pause {
                    break;
                }
            }
        }
    }

    /// By namespace. `None` if a list failed.
    async fn count_attributed(&self) -> Option<BTreeMap<String, u64>> {
        let (catalog, settings) = (self.catalog.load_full(), &self.settings);
        let unreadable: Vec<_> = self.ledger().unreadable_kinds().cloned().collect();
        let selector = format!("{},!{RECORD_LABEL}", settings.label_key);
        let mut counts = BTreeMap::new();
        for resource in catalog.stored() {
            if unreadable.contains(&resource.kind) || !tag::is_taggable(&resource.kind, settings) {
                continue;
            }
            // A list can start again, so only what it returns is counted.
            let place = |Stub { metadata }| {
                let object = listing::slim(resource, metadata, settings);
                self.check(&object);
                Some(object.metadata.namespace.into_boxed_str())
            };
            match self
                .cluster
                .list_mapped(resource, "", &selector, place)
                .await
            {
                Ok(places) => {
                    for namespace in places {
                        *counts.entry(namespace.into()).or_default() += 1;
                    }
                }
                Err(error) if error.is_not_found() || error.is_forbidden() => {}
                Err(_) => return None,
            }
        }
        Some(counts)
    }

    /// Has a pass look at a tagged object whose own marks or whose controller give another ID.
    fn check(&self, object: &Live) {
        let metadata = &object.metadata;
        let mut ledger = self.ledger();
        let controller = metadata
            .controller()
            .filter(|_| object.kind().has(Trait::Child));
        let owners_id = controller.and_then(|own| ledger.id_of(&metadata.namespace, &own.uid));
        let label = metadata.label(&self.settings.label_key);
        let left_behind = label.filter(|_| owners_id.is_some() && owners_id != label);
        if let Some(id) = left_behind.or_else(|| stale_id(object, &self.settings)) {
            ledger.doubt(&metadata.namespace, id, self.now());
        }
    }
}
