//! One watch for each kind, kept in step with discovery, and one for the settings.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, AbortHandle, BoxStream, SelectAll},
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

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
const TICK: Duration = Duration::from_secs(1);

type Events = BoxStream<'static, (Arc<Resource>, MetadataEvent)>;

struct Watches {
    /// By the kind that each follows.
    handles: HashMap<Arc<Resource>, AbortHandle>,
    started: UnboundedSender<Events>,
}

/// What a watch has shown to need a read.
enum Changed {
    Kinds,
    Settings,
}

impl Repairer<'_> {
    /// The two run side by side, so that a slow discovery holds up no repair.
    pub(super) async fn watch_until_settings_change(&self) {
        let (started, new_watches) = unbounded_channel();
        let (changed, changes) = unbounded_channel();
        let watches = Watches {
            handles: HashMap::new(),
            started,
        };
        tokio::select! {
            () = self.follow(new_watches, changed) => {}
            () = self.read_until_settings_change(watches, changes) => {}
        }
    }

    async fn follow(
        &self,
        mut new_watches: UnboundedReceiver<Events>,
        changed: UnboundedSender<Changed>,
    ) {
        let config_maps = Kind::ConfigMap.resource();
        let mut config = (self.cluster).watch_metadata(config_maps, SYSTEM_NAMESPACE, "");
        let mut events = SelectAll::new();
        let mut ticks = tokio::time::interval(TICK);
        loop {
            // The receiver lives as long as this does.
            tokio::select! {
                Some(watch) = new_watches.recv() => events.push(watch),
                Some((resource, event)) = events.next() => {
                    if self.take(&resource, event) {
                        let _ = changed.send(Changed::Kinds);
                    }
                }
                Some(event) = config.next() => {
                    if let MetadataEvent::Present(object) | MetadataEvent::Gone(object) = event
                        && object.name == SETTINGS_CONFIG_MAP
                    {
                        let _ = changed.send(Changed::Settings);
                    }
                }
                _ = ticks.tick() => self.options.metrics.show(&self.ledger()),
            }
        }
    }

    async fn read_until_settings_change(
        &self,
        mut watches: Watches,
        mut changes: UnboundedReceiver<Changed>,
    ) {
        // When to ask for discovery, and for the settings.
        let mut discoveries = vec![0];
        let mut reread = None;
        loop {
            let now = self.now();
            while let Ok(changed) = changes.try_recv() {
                match changed {
                    Changed::Kinds => discoveries.extend(DISCOVERY_DELAYS.map(|delay| now + delay)),
                    Changed::Settings => reread = Some(now),
                }
            }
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
            tokio::time::sleep(TICK).await;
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
        let _ = watches.started.send(events.boxed());
    }
}
