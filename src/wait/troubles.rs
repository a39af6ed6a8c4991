//! Watches the Pods of the awaited objects, tells each trouble once, and finds what is stuck.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use tokio::time::{Instant, timeout};

use super::{
    Explanation, GRACE, Notice, Options, Target,
    containers::Problem,
    diagnosis::{self, PodGroup},
    explain::{self, Evidence, PATIENCE},
    family::deletes_pods_on_failure,
    stability::StabilityCheck,
    stuck::Failures,
};
use crate::{
    cluster::Cluster,
    model::{ObjectRef, printable},
};

/// A sound release is often ready by then, and costs no look at all.
const FIRST_LOOK: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A costly look is followed by a long pause.
const PAUSE_PER_REQUEST: Duration = Duration::from_millis(750);

pub struct TroubleWatcher<'a> {
    options: Options<'a>,
    start: Instant,
    last_look: Instant,
    pause: Duration,
    told: HashSet<(ObjectRef, String)>,
    failures: Failures,
    pub stability: StabilityCheck,
    /// The last that was seen of each Job whose Pods go when it fails.
    kept: Option<HashMap<ObjectRef, Explanation>>,
}

impl<'a> TroubleWatcher<'a> {
    pub fn new(options: Options<'a>) -> Self {
        Self {
            options,
            start: Instant::now(),
            last_look: Instant::now(),
            pause: FIRST_LOOK,
            told: HashSet::new(),
            failures: Failures::default(),
            stability: StabilityCheck::default(),
            kept: None,
        }
    }

    /// Reads at each look the logs of Jobs that delete their Pods on failure. Afterwards is too late.
    pub fn keeping_logs(self) -> Self {
        let kept = Some(HashMap::new());
        Self { kept, ..self }
    }

    /// `is_urgent` if a Pod may soon be gone.
    pub fn is_due(&self, is_urgent: bool) -> bool {
        let waited = self.last_look.elapsed();
        waited >= self.pause || (is_urgent && waited >= self.start.elapsed() / 20)
    }

    /// Tells the listener of new troubles. Returns the objects to give up on, if it is to fail fast.
    pub async fn look(&mut self, cluster: &Cluster, targets: &[Target]) -> HashSet<ObjectRef> {
        let (cluster, fail_fast) = (&cluster.impatient(PATIENCE), self.options.fail_fast);
        let evidence = Evidence::read(cluster, targets, fail_fast).await;
        let mut stuck = HashSet::new();
        for (Target { object, .. }, family) in targets.iter().zip(&evidence.families) {
            let pod_groups = diagnosis::pod_groups(family);
            let diagnosis = diagnosis::diagnose(family, &pod_groups, &evidence.events);
            for cause in &diagnosis.causes {
                if let Some(key) = &cause.trouble
                    && self.told.insert((object.clone(), key.clone()))
                {
                    explain::read_secrets(cluster, &pod_groups).await;
                    let text = format!("{object}: {}", printable(&cause.text));
                    (self.options.listener)(Notice::Trouble(Some(object), &text));
                }
            }
            if pod_groups.iter().any(is_crashing) {
                self.stability.note_crash(object);
            }
            let now = self.start.elapsed();
            if fail_fast && self.failures.is_stuck(family, &evidence.events, now) {
                stuck.insert(object.clone());
            }
            if let Some(kept) = self
                .kept
                .as_mut()
                .filter(|_| deletes_pods_on_failure(&family.top))
            {
                let logs = self.options.logs;
                let seen = explain::complete(cluster, family, &pod_groups, &diagnosis, logs).await;
                let earlier = kept.remove(object).unwrap_or_default();
                kept.insert(object.clone(), seen.or(earlier));
            }
        }
        self.last_look = Instant::now();
        self.pause = if fail_fast {
            SHORTEST_PAUSE
        } else {
            (PAUSE_PER_REQUEST * evidence.cost as u32).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
        };
        stuck
    }

    /// The final explanation of each target, in their order.
    pub async fn explain(mut self, cluster: &Cluster, targets: &[Target]) -> Vec<Explanation> {
        let explained = super::explain(cluster, targets, self.options.logs);
        let explained = timeout(GRACE, explained).await.unwrap_or_default();
        let mut explained = explained.into_iter();
        let mut kept = self.kept.take().unwrap_or_default();
        let last_word = |target: &Target| {
            let earlier = kept.remove(&target.object).unwrap_or_default();
            explained.next().unwrap_or_default().or(earlier)
        };
        targets.iter().map(last_word).collect()
    }
}

fn is_crashing(pod_group: &PodGroup<'_>) -> bool {
    let mut containers = pod_group.containers.iter();
    pod_group.is_new && containers.any(|container| container.problem == Problem::Exited)
}

impl Explanation {
    /// Fills in from an earlier look what this one no longer found.
    fn or(mut self, earlier: Self) -> Self {
        if self.output.is_empty() {
            self.output = earlier.output;
        }
        if !self.has_trouble && (earlier.has_trouble || self.causes.is_empty()) {
            (self.causes, self.has_trouble) = (earlier.causes, earlier.has_trouble);
        }
        self
    }
}
