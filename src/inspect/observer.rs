//! Keeping a report up to date. After one read of every kind, it reads again only the kinds that
//! matter. While the API server is away, it keeps what it last saw.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{
    instance_objects::Query,
    status::{AllInstances, Report},
};
use crate::{
    cluster::{Catalog, Cluster, RECOVERY, is_outage},
    model::{Failure, GroupKind, Reason, Trait},
};

/// In this time, a wait reads again about as much as one full read does.
const BUDGET: Duration = Duration::from_secs(40);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_IN_OUTAGE: Duration = Duration::from_secs(2);
/// How often to look for objects of any kind that have come.
const READ_ALL_INTERVAL: Duration = Duration::from_secs(30);

/// How much to read again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// The kinds of which an object keeps the instance from being ready.
    Pending,
    /// The kinds that the instance has, and those that controllers make.
    Present,
    All,
}

pub struct Observer<'a> {
    pub report: Report,
    pub last_read: Extent,
    /// Why the report is out of date.
    pub outage: Option<Failure>,
    cluster: &'a Cluster,
    catalog: Catalog,
    query: &'a Query<'a>,
    instances: AllInstances,
    read_all_at: Instant,
    /// Since when full reads have seen less than the last one that was believed.
    doubted_since: Option<Instant>,
}

impl<'a> Observer<'a> {
    pub async fn start(cluster: &'a Cluster, catalog: &Catalog, query: &'a Query<'a>) -> Self {
        let instances = AllInstances::take(cluster, catalog, query).await;
        Self {
            report: instances.report(cluster, query).await,
            last_read: Extent::All,
            outage: outage_of(&instances),
            cluster,
            catalog: catalog.clone(),
            query,
            instances,
            read_all_at: Instant::now(),
            doubted_since: None,
        }
    }

    /// The more it costs to read what is pending, the longer the pause. The first few are short.
    pub fn pause(&self, round: u32) -> Duration {
        if self.outage.is_some() {
            return PAUSE_IN_OUTAGE;
        }
        let absent = self.instances.0.iter().map(|(_, one)| one.absent.len());
        let absent: usize = absent.sum();
        let part = 1 + self.kinds(Extent::Pending).len() + absent;
        let whole = 1 + self.catalog.stored().count() + absent;
        let pause = BUDGET.mul_f64(part as f64 / whole as f64) * round.min(3) / 3;
        pause.clamp(SHORTEST_PAUSE, READ_ALL_INTERVAL)
    }

    pub async fn refresh(&mut self, extent: Extent, limit: Instant) {
        let silence = Failure::new(Reason::Timeout, "the API server did not answer");
        let read = timeout_at(limit, self.read(extent)).await;
        self.outage = read.unwrap_or(Err(silence)).err();
    }

    async fn read(&mut self, mut extent: Extent) -> Result<(), Failure> {
        let is_due = self.read_all_at.elapsed() >= READ_ALL_INTERVAL;
        if extent == Extent::All || is_due || !self.update(extent).await? {
            self.read_all().await?;
            extent = Extent::All;
        }
        self.report = self.instances.report(self.cluster, self.query).await;
        self.last_read = extent;
        Ok(())
    }

    /// False if only a full read can tell.
    async fn update(&mut self, extent: Extent) -> Result<bool, Failure> {
        let kinds = self.kinds(extent);
        for (namespace, instance) in &mut self.instances.0 {
            let query = Query {
                namespace,
                ..*self.query
            };
            match instance
                .update(self.cluster, &self.catalog, &query, &kinds)
                .await
            {
                Ok(true) => {}
                Err(failure) if is_outage(failure.reason) => return Err(failure),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// A full read that sees less than the last is believed only once that has lasted a while: the API
    /// server may be on its way out, or back.
    async fn read_all(&mut self) -> Result<(), Failure> {
        let doubted_since = self.doubted_since.take().unwrap_or_else(Instant::now);
        let catalog = self.cluster.discover().await?;
        let instances = AllInstances::take(self.cluster, &catalog, self.query).await;
        if let Some(outage) = outage_of(&instances) {
            return Err(outage);
        }
        let mut pairs = instances.0.iter().zip(&self.instances.0);
        if pairs.any(|((_, new), (_, old))| new.sees_less_than(old))
            && doubted_since.elapsed() < RECOVERY
        {
            self.doubted_since = Some(doubted_since);
            let message = "some of the instance cannot be read any more";
            return Err(Failure::new(Reason::Unavailable, message));
        }
        (self.catalog, self.instances, self.read_all_at) = (catalog, instances, Instant::now());
        Ok(())
    }

    fn kinds(&self, extent: Extent) -> BTreeSet<GroupKind> {
        let is_all = extent != Extent::Pending;
        let rows = self.report.rows().filter(|row| is_all || row.is_pending());
        let served = self.catalog.stored().map(|resource| &resource.kind);
        let made = served.filter(|kind| is_all && kind.has(Trait::Child));
        let kinds = rows.map(|row| row.object.group_kind());
        kinds.chain(made.cloned()).collect()
    }
}

fn outage_of(instances: &AllInstances) -> Option<Failure> {
    let mut failures = instances
        .0
        .iter()
        .filter_map(|(_, one)| one.record.as_ref().err());
    failures.find(|failure| is_outage(failure.reason)).cloned()
}
