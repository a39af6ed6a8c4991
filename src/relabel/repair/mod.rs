//! The repairer: `audit --fix` that goes on running.
//!
//! `watches` follows the metadata of what is untagged, and of the few kinds that hand an ID down.
//! The `ledger` keeps a few bytes of each, and says which namespace is due. A pass over that
//! namespace is one sweep of an audit, whose census a `Focus` narrows to the objects concerned.
//! `count` tallies what is attributed, for the `metrics`.

mod count;
mod ledger;
mod metrics;
mod watches;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use arc_swap::ArcSwap;
use futures::future::LocalBoxFuture;
use tokio::time::{Instant, sleep};

use self::ledger::Ledger;
pub use self::metrics::Metrics;
use super::{Action, Modes, Report, Site, focus::Focus, sweep};
use crate::{
    cluster::{Catalog, Cluster},
    model::{Failure, Reason, Settings, SettingsLayer},
};

const TICK: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub struct Options<'a> {
    /// Lies over the stored settings.
    pub settings: SettingsLayer,
    pub metrics: &'a Metrics,
    /// Runs at the start and whenever the cluster's kinds change, before they are watched.
    pub extend_rights: &'a dyn Fn() -> LocalBoxFuture<'a, Result<(), Failure>>,
    /// Hears of each pass, with its namespace. The cluster scope's is empty.
    pub on_pass: &'a dyn Fn(&str, &Report),
    pub on_warning: &'a dyn Fn(&str),
}

/// All that lasts as long as the settings do.
struct Repairer<'a> {
    cluster: &'a Cluster,
    options: &'a Options<'a>,
    settings: Arc<Settings>,
    catalog: ArcSwap<Catalog>,
    ledger: Mutex<Ledger>,
    start: Instant,
}

/// Ends only if the cluster cannot be read at the start.
pub async fn run<'a>(cluster: &'a Cluster, options: &'a Options<'a>) -> Failure {
    let mut repairer = match Repairer::new(cluster, options).await {
        Ok(repairer) => repairer,
        Err(failure) => return failure,
    };
    loop {
        tokio::select! {
            () = repairer.watch_until_settings_change() => {}
            () = repairer.mend() => {}
            () = repairer.count() => {}
        }
        repairer = loop {
            match Repairer::new(cluster, options).await {
                Ok(next) => break next,
                Err(failure) => (options.on_warning)(&failure.message),
            }
            sleep(PAUSE_AFTER_FAILURE).await;
        };
    }
}

impl<'a> Repairer<'a> {
    async fn new(cluster: &'a Cluster, options: &'a Options<'a>) -> Result<Self, Failure> {
        let settings = Arc::new(read_settings(cluster, options).await?);
        let mode = cluster.cluster_mode().await?;
        Ok(Self {
            catalog: ArcSwap::from_pointee(cluster.discover().await?),
            ledger: Mutex::new(Ledger::new(settings.clone(), mode)),
            start: Instant::now(),
            cluster,
            options,
            settings,
        })
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The ledger's clock, in seconds.
    fn now(&self) -> u64 {
        self.start.elapsed().as_secs()
    }

    async fn mend(&self) {
        loop {
            let due = self.ledger().next_due(self.now());
            match due {
                Some((namespace, focus)) => self.pass(&namespace, focus).await,
                None => sleep(TICK).await,
            }
        }
    }

    async fn pass(&self, namespace: &str, focus: Focus) {
        let site = Site {
            cluster: self.cluster,
            catalog: &self.catalog.load_full(),
            settings: &self.settings,
            has_webhook: true,
            progress: &|_| {},
        };
        let scope = Some(namespace).filter(|name| !name.is_empty());
        let report = match Modes::read(self.cluster, scope).await {
            Ok(modes) => sweep::once(&site, scope, modes, &focus).await,
            // The namespace has gone, and its objects with it.
            Err(failure) if failure.reason == Reason::NotFound => return,
            Err(failure) => Report {
                failure: Some(failure),
                ..Report::default()
            },
        };
        let given_up = self.ledger().record(namespace, focus, &report, self.now());
        let metrics = self.options.metrics;
        for change in &report.changes {
            match change.action {
                Action::Tagged | Action::Moved | Action::Released => metrics.count("labelled"),
                Action::Failed => metrics.count("failed"),
                Action::Unchanged | Action::Skipped => {}
            }
        }
        (self.options.on_pass)(namespace, &report);
        for object in given_up {
            metrics.count("given_up");
            (self.options.on_warning)(&format!(
                "{object} is left alone for an hour: something keeps removing or changing its label"
            ));
        }
    }
}

async fn read_settings(cluster: &Cluster, options: &Options<'_>) -> Result<Settings, Failure> {
    let stored = cluster.stored_settings().await?.unwrap_or_default();
    Ok(options.settings.clone().over(stored).resolve())
}
