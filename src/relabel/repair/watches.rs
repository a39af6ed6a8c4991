//! One watch for each kind, kept in step with discovery, and one for the settings.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, AbortHandle, BoxStream, SelectAll},
};

use super::{Repairer, ledger::hands_ids_down, read_settings};
use crate::{
    cluster::MetadataEvent,
    model::{
        Failure, Kind, Resource,
        names::{SETTINGS_CONFIG_MAP, SYSTEM_NAMESPACE},
    },
    relabel::listing,
    tag,
};

/// In seconds. Discovery may learn of a kind a moment after its definition changes, so it is asked twice.
const DISCOVERY_DELAYS: [u64; 2] = [1, 6];
const RETRY_DELAY: u64 = 10;

/// The watches, by the kind that each follows.
#[derive(Default)]
struct Watches {
    events: SelectAll<BoxStream<'static, (Arc<Resource>, MetadataEvent)>>,
    handles: HashMap<Arc<Resource>, AbortHandle>,
}

impl Repairer<'_> {
    pub(super) async fn watch_until_settings_change(&self) {
        let config_maps = Kind::ConfigMap.resource();
        let mut config = (self.cluster).watch_metadata(config_maps, SYSTEM_NAMESPACE, "");
        let mut watches = Watches::default();
        let mut ticks = tokio::time::interval(Duration::from_secs(1));
        // When to ask for discovery, and for the settings.
        let mut discoveries = vec![0];
        let mut reread = None;
        loop {
            tokio::select! {
                Some((resource, event)) = watches.events.next() => {
                    if self.take(&resource, event) {
                        let now = self.now();
                        discoveries.extend(DISCOVERY_DELAYS.map(|delay| now + delay));
                    }
                    continue;
                }
                Some(event) = config.next() => {
                    if let MetadataEvent::Present(object) | MetadataEvent::Gone(object) = event
                        && object.name == SETTINGS_CONFIG_MAP
                    {
                        reread = Some(0);
                    }
                    continue;
                }
                _ = ticks.tick() => {}
            }
            let now = self.now();
            if discoveries.extract_if(.., |due| *due <= now).count() > 0
                && let Err(failure) = self.discover(&mut watches).await
            {
                (self.options.on_warning)(&failure.message);
                discoveries.push(now + RETRY_DELAY);
            }
            if reread.take_if(|due| *due <= now).is_some() {
                match self.have_settings_changed().await {
                    Ok(true) => return,
                    Ok(false) => {}
                    Err(_) => reread = Some(now + RETRY_DELAY),
                }
            }
            self.options.metrics.show(&self.ledger());
        }
    }

    /// Returns whether the cluster's kinds may have changed.
    fn take(&self, resource: &Arc<Resource>, event: MetadataEvent) -> bool {
        let (now, mut ledger) = (self.now(), self.ledger());
        let defines_kinds = matches!(resource.kind.known(), Kind::Crd | Kind::ApiService);
        let is_news = defines_kinds && !matches!(event, MetadataEvent::Failed(_));
        match event {
            MetadataEvent::Listing => ledger.begin_list(&resource.kind),
            MetadataEvent::Listed => ledger.end_list(&resource.kind),
            MetadataEvent::Present(object) => {
                ledger.see(&listing::slim(resource, object, &self.settings), now);
            }
            MetadataEvent::Gone(object) => ledger.forget(&object, now),
            MetadataEvent::Failed(error) => {
                if ledger.fail_list(&resource.kind, error.is_forbidden()) && !error.is_not_found() {
                    (self.options.on_warning)(&format!("cannot watch {}: {error}", resource.kind));
                }
            }
            MetadataEvent::Resumed => ledger.resume(&resource.kind),
        }
        is_news
    }

    async fn have_settings_changed(&self) -> Result<bool, Failure> {
        let mode = self.cluster.cluster_mode().await?;
        self.ledger().set_mode(mode, self.now());
        Ok(read_settings(self.cluster, self.options).await? != *self.settings)
    }

    /// Starts and ends watches, so that there is one for each kind that is served.
    async fn discover(&self, watches: &mut Watches) -> Result<(), Failure> {
        let extended = (self.options.extend_rights)().await;
        let catalog = Arc::new(self.cluster.discover().await?);
        let is_wanted = |resource: &&Arc<Resource>| {
            resource.supports("watch") && tag::is_taggable(&resource.kind, &self.settings)
        };
        let wanted: Vec<_> = catalog.stored().filter(is_wanted).collect();
        let mut ledger = self.ledger();
        for (resource, handle) in (watches.handles).extract_if(|own, _| !wanted.contains(&own)) {
            handle.abort();
            ledger.remove_kind(&resource.kind);
        }
        for resource in wanted {
            if !watches.handles.contains_key(resource) {
                ledger.add_kind(&resource.kind);
                self.start(resource.clone(), watches);
            }
        }
        self.catalog.store(catalog);
        extended
    }

    fn start(&self, resource: Arc<Resource>, watches: &mut Watches) {
        let is_watched_whole = hands_ids_down(&resource.kind)
            || matches!(
                resource.kind.known(),
                Kind::Namespace | Kind::Crd | Kind::ApiService
            );
        let selector = if is_watched_whole {
            String::new()
        } else {
            format!("!{}", self.settings.label_key)
        };
        let (events, handle) =
            stream::abortable(self.cluster.watch_metadata(&resource, "", &selector));
        watches.handles.insert(resource.clone(), handle);
        let events = events.map(move |event| (resource.clone(), event));
        watches.events.push(events.boxed());
    }
}
