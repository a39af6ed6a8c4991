//! What the repairer's `/metrics` shows.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::ledger::Ledger;

const RESULTS: [&str; 3] = ["labelled", "failed", "given_up"];
/// As far back as the alert for a falling share looks.
const PEAK_SECONDS: i64 = 6 * 3600;

#[derive(Default)]
pub struct Metrics {
    shown: Mutex<Shown>,
    repairs: Family<[(&'static str, &'static str); 1], Counter>,
    heartbeat: Gauge,
    has_labelled: AtomicBool,
}

/// Series come and go with namespaces and kinds, so they are made anew for each scrape.
#[derive(Default)]
struct Shown {
    /// `None` until the first count.
    attributed: Option<BTreeMap<String, u64>>,
    untagged: BTreeMap<String, usize>,
    unreadable_kinds: Vec<String>,
    peak: Peak,
}

/// The highest share of attributed objects in the last six hours. It keeps the time and the value
/// of each share that no later one has reached.
#[derive(Default)]
struct Peak(VecDeque<(i64, f64)>);

impl Peak {
    fn add(&mut self, now: i64, share: f64) {
        while self.0.pop_back_if(|(_, own)| *own <= share).is_some() {}
        self.0.push_back((now, share));
        let is_old = |(time, _): &mut (i64, f64)| *time + PEAK_SECONDS < now;
        while self.0.pop_front_if(is_old).is_some() {}
    }

    fn share(&self) -> f64 {
        self.0.front().map_or(0.0, |(_, share)| *share)
    }
}

impl Metrics {
    /// Whether the watches have been filled, once.
    pub fn is_ready(&self) -> bool {
        self.heartbeat.get() > 0
    }

    pub fn text(&self) -> String {
        let objects = Family::<[(&str, String); 2], Gauge>::default();
        let unreadable = Family::<[(&str, String); 1], Gauge>::default();
        let shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(attributed) = &shown.attributed {
            for namespace in attributed.keys().chain(shown.untagged.keys()) {
                let with = attributed.get(namespace).map_or(0, |count| *count as i64);
                let without = shown
                    .untagged
                    .get(namespace)
                    .map_or(0, |count| *count as i64);
                for (state, count) in [("attributed", with), ("unattributed", without)] {
                    let labels = [("namespace", namespace.clone()), ("state", state.into())];
                    objects.get_or_create(&labels).set(count);
                }
            }
        }
        for kind in &shown.unreadable_kinds {
            unreadable.get_or_create(&[("kind", kind.clone())]).set(1);
        }
        // A counter that starts at 1 shows no increase.
        for result in RESULTS {
            self.repairs.get_or_create(&[("result", result)]).inc_by(0);
        }
        let mut registry = Registry::with_prefix("earmark");
        registry.register("objects", "Objects with and without an ID", objects);
        let peak = Gauge::<f64, AtomicU64>::default();
        peak.set(shown.peak.share());
        registry.register(
            "attributed_share_peak",
            "The highest share of objects with an ID in the last six hours",
            peak,
        );
        registry.register("repairs", "Labels that were due", self.repairs.clone());
        registry.register(
            "repairer_unreadable_kind",
            "A kind that cannot be watched",
            unreadable,
        );
        registry.register(
            "repairer_heartbeat_timestamp_seconds",
            "When the watches were last known to work",
            self.heartbeat.clone(),
        );
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &registry);
        text
    }

    pub(super) fn count(&self, result: &'static str) {
        self.repairs.get_or_create(&[("result", result)]).inc();
        self.has_labelled.fetch_or(result == "labelled", Relaxed);
    }

    /// Whether a label has been written since the last call.
    pub(super) fn take_has_labelled(&self) -> bool {
        self.has_labelled.swap(false, Relaxed)
    }

    pub(super) fn show(&self, ledger: &Ledger) {
        let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        shown.untagged.clone_from(ledger.untagged());
        shown.unreadable_kinds = ledger.unreadable_kinds().map(ToString::to_string).collect();
        if !ledger.is_current() {
            return;
        }
        let now = jiff::Timestamp::now().as_second();
        self.heartbeat.set(now);
        let counts = shown.attributed.iter().flat_map(BTreeMap::values);
        let attributed = counts.sum::<u64>() as f64;
        if attributed > 0.0 {
            let untagged = shown.untagged.values().sum::<usize>() as f64;
            shown.peak.add(now, attributed / (attributed + untagged));
        }
    }

    pub(super) fn show_attributed(&self, counts: &BTreeMap<String, u64>) {
        let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        shown.attributed = Some(counts.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_lasts_six_hours() {
        let mut peak = Peak::default();
        for (hour, share, expected) in [
            (0, 0.5, 0.5),
            (1, 0.9, 0.9),
            (3, 0.7, 0.9),
            (7, 0.6, 0.9),
            (8, 0.6, 0.7),
            (20, 0.1, 0.1),
        ] {
            peak.add(hour * 3600, share);
            assert_eq!(peak.share(), expected, "hour {hour}");
        }
    }
}
