//! Answers one AdmissionReview: `wire` reads it, `bindings` and `owners` supply its context, and
//! `tag` decides. Most reviews are answered from memory, without waiting for anything.

mod bindings;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod memo;
mod owners;
mod reads;
mod watched;
mod wire;

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::time::{Instant, timeout_at};

#[cfg(fuzzing)]
pub use fuzz::fuzz_review;
pub use reads::Lookups;

use self::{
    bindings::Bindings,
    owners::Owners,
    reads::Reads,
    wire::{BadReview, Review},
};
use crate::{
    cluster::{ApiError, Cluster},
    model::{ClusterMode, Settings, links, names},
    tag::{self, Context, Decision, Facts, NamespaceLabels, NamespaceMode, Request, Skip, Source},
};

pub struct Reviewer {
    settings: ArcSwap<Settings>,
    cluster_mode: ArcSwap<ClusterMode>,
    reads: Reads,
    bindings: Bindings,
    owners: Owners,
}

/// What the API server has seen on the namespace, as the entry that it called shows.
#[derive(Clone, Copy)]
pub enum Expected {
    Anything,
    Bound,
    Auto,
    /// Neither bound nor opted out, while the whole cluster is in auto mode.
    ClusterAuto,
}

/// The entry's failure policy then decides.
pub enum Unanswered {
    NoReview(BadReview),
    UnknownBinding,
}

pub struct Answer {
    /// The AdmissionReview to send back.
    pub body: Vec<u8>,
    /// `decision`, `source` and `reason`, for a metric. Every value is a name in the code.
    pub labels: [(&'static str, &'static str); 3],
}

impl Reviewer {
    /// Starts the watches, which run as long as the runtime does.
    pub fn start(cluster: Cluster, settings: Settings) -> Arc<Self> {
        let reads = Reads {
            cluster: cluster.own_lane(),
            lookups: Lookups::default(),
        };
        reads.start_counting();
        Arc::new(Self {
            cluster_mode: ArcSwap::default(),
            settings: ArcSwap::from_pointee(settings),
            bindings: Bindings::start(reads.clone()),
            owners: Owners::new(reads.clone()),
            reads,
        })
    }

    pub fn set_settings(&self, settings: Settings) {
        self.settings.store(Arc::new(settings));
    }

    pub fn set_cluster_mode(&self, mode: ClusterMode) {
        self.cluster_mode.store(Arc::new(mode));
    }

    fn cluster_mode(&self) -> ClusterMode {
        **self.cluster_mode.load()
    }

    /// Whether every binding has been listed once.
    pub fn is_ready(&self) -> bool {
        self.bindings.is_ready()
    }

    /// The counters of the reads that reviews cause, to register as a metric.
    pub fn lookups(&self) -> Lookups {
        self.reads.lookups.clone()
    }

    /// An owner or ServiceAccount that cannot be read by the `deadline` has no say.
    pub async fn review(
        &self,
        body: &[u8],
        expected: Expected,
        deadline: Instant,
    ) -> Result<Answer, Unanswered> {
        let settings = self.settings.load_full();
        let review = Review::read(body).map_err(Unanswered::NoReview)?;
        let claims = review.identity_claims();
        let request = review.request(&claims, &settings);
        let Some(request) = &request.map_err(Unanswered::NoReview)? else {
            return Ok(Answer::new(&review, &Decision::Skip(Skip::OtherOperation)));
        };
        let context = &mut Context::default();
        if request.untouched(&settings).is_none() {
            let is_create = request.old.is_none();
            context.namespace = (self.mode(request, expected, &settings, deadline)).await?;
            if is_create && Owners::may_have_one(request) {
                let read = self.within(deadline, "owner", self.owners.of(request, &settings));
                context.owner = read.await.unwrap_or_default();
            }
            let may_claim = is_create && !request.control_plane && !context.owner_decides();
            if let Some(account) = request.account.filter(|_| may_claim) {
                let read = self.within(deadline, "service-account", self.bindings.account(account));
                context.account_binding = read.await.flatten();
            }
        }
        let mut decision = tag::decide(&Facts { request, context }, &settings);
        if relatives_may_decide(request, context, &decision) {
            self.read_relatives(request, context, &settings, deadline)
                .await;
            if context.linked_id.is_some() || context.owners_id.is_some() {
                decision = tag::decide(&Facts { request, context }, &settings);
            }
        }
        log(request, review.user(), &decision);
        Ok(Answer::new(&review, &decision))
    }

    async fn read_relatives(
        &self,
        request: &Request<'_>,
        context: &mut Context,
        settings: &Settings,
        deadline: Instant,
    ) {
        let (object, mode) = (request.object, &context.namespace);
        if let Some(parent) =
            links::parent_of(request.kind, request.namespace, object, &settings.links)
        {
            let read = self.within(deadline, "owner", self.owners.parent(&parent, settings));
            let parent = read.await.unwrap_or_default();
            context.linked_id = parent.id_in(mode).map(|own| own.id.clone());
        }
        if object.controller().is_none() && !object.owners().is_empty() {
            let read = self.owners.agreed_id(request, mode, settings);
            context.owners_id = self.within(deadline, "owner", read).await.flatten();
        }
    }

    async fn mode(
        &self,
        request: &Request<'_>,
        expected: Expected,
        settings: &Settings,
        deadline: Instant,
    ) -> Result<NamespaceMode, Unanswered> {
        let name = request.namespace;
        if name.is_empty() {
            let marks_count = request.old.is_none() || request.changes_marks(settings);
            let named = marks_count.then(|| request.marked_namespace(settings));
            return Ok(match named.flatten() {
                None => NamespaceLabels::default().mode_at_cluster_scope(self.cluster_mode()),
                // It cannot be read before it exists.
                Some(own) if request.kind == ("", "Namespace") && own == request.object.name() => {
                    let label = |key| request.object.label(key);
                    let labels = NamespaceLabels {
                        binding: label(names::BIND_LABEL).map(|id| id.to_string()),
                        auto: label(names::AUTO_LABEL).and_then(|text| text.parse().ok()),
                    };
                    labels.mode_at_cluster_scope(self.cluster_mode())
                }
                Some(named) => self.cluster_scope(&named, settings, deadline).await,
            });
        }
        // For a create the entry decides, since this server may not know of a new namespace's opt-out.
        let mut cluster = self.cluster_mode();
        if request.old.is_none() {
            cluster.auto = matches!(expected, Expected::ClusterAuto);
        }
        let watched = self.bindings.watched_namespace(name);
        let is_doubted = match (expected, &watched.binding) {
            (Expected::Bound, binding) => binding.is_none(),
            (Expected::Auto, binding) => binding.is_some() || watched.auto != Some(true),
            (Expected::ClusterAuto, binding) => binding.is_some() || watched.auto == Some(false),
            (Expected::Anything, Some(_)) => false,
            (Expected::Anything, None) => suggests_binding(request, settings) || !self.is_ready(),
        };
        if !is_doubted {
            return Ok(watched.mode(cluster));
        }
        let read = self.within(deadline, "namespace", self.bindings.live_namespace(name));
        match (read.await, expected) {
            (Some(live), _) => Ok(live.mode(cluster)),
            (None, Expected::Anything | Expected::ClusterAuto) if request.old.is_none() => {
                Ok(watched.mode(cluster))
            }
            (None, _) => Err(Unanswered::UnknownBinding),
        }
    }

    /// The mode of a cluster-scoped object whose marks name a namespace.
    async fn cluster_scope(
        &self,
        named: &str,
        settings: &Settings,
        deadline: Instant,
    ) -> NamespaceMode {
        let cluster = self.cluster_mode();
        if named.is_empty() || settings.is_exempt(named) {
            return NamespaceLabels::default().mode_at_cluster_scope(cluster);
        }
        let watched = (self.bindings.watched_namespace(named)).mode_at_cluster_scope(cluster);
        if watched.auto {
            return watched;
        }
        let read = self.within(deadline, "namespace", self.bindings.live_namespace(named));
        (read.await).map_or(watched, |live| live.mode_at_cluster_scope(cluster))
    }

    /// The read's result, or nothing. Boxed, so that a review that reads nothing stays small.
    fn within<T>(
        &self,
        deadline: Instant,
        subject: &'static str,
        read: impl Future<Output = Result<T, ApiError>>,
    ) -> impl Future<Output = Option<T>> {
        Box::pin(async move {
            let outcome = timeout_at(deadline, read).await;
            if outcome.is_err() {
                tracing::warn!(subject, "a read took too long");
                self.reads.count(subject, "timeout");
            }
            outcome.ok().and_then(Result::ok)
        })
    }
}

/// A new object for which a link or owners that are not controllers may be the better evidence.
fn relatives_may_decide(request: &Request, context: &Context, decision: &Decision) -> bool {
    let is_open = match decision {
        Decision::Skip(skip) => matches!(skip, Skip::NoSource | Skip::ControlPlane),
        Decision::Tag(tag) => matches!(tag.source, Source::Marks(..) | Source::Fallback),
        Decision::Untag(_) => true,
        Decision::Refuse(_) => false,
    };
    is_open && request.old.is_none() && context.namespace.binding.is_none()
}

/// A create that shows no other cause for its review, or an update that the namespace's mode decides.
fn suggests_binding(request: &Request, settings: &Settings) -> bool {
    let key = &settings.label_key;
    let is_labelled = request.object.label(key).is_some();
    match request.old {
        _ if request.control_plane => false,
        None => {
            !is_labelled
                && request.account.is_none()
                && request.object.owners().is_empty()
                && request.identity_claims.is_empty()
                && request.manager_claim().is_none()
        }
        Some(old) => {
            request.field_manager == names::MOVE_MANAGER
                || (is_labelled && old.label(key).is_none())
                || request.changes_marks(settings)
        }
    }
}

impl Answer {
    fn new(review: &Review, decision: &Decision) -> Self {
        let [name, source, reason] = decision.names();
        Self {
            body: review.answer(decision),
            labels: [("decision", name), ("source", source), ("reason", reason)],
        }
    }
}

/// Names only: an object's content may be secret.
fn log(request: &Request, user: &str, decision: &Decision) {
    let (kind, namespace, name) = (request.kind.1, request.namespace, request.object.name());
    let [decided, source, reason] = decision.names();
    match decision {
        Decision::Refuse(refusal) => {
            tracing::info!(kind, namespace, name, user, reason, %refusal, "refused");
        }
        Decision::Tag(tag) => {
            tracing::debug!(kind, namespace, name, user, instance = %tag.id, source, reason, "{decided}");
        }
        Decision::Skip(_) | Decision::Untag(_) => {
            tracing::debug!(kind, namespace, name, user, reason, "{decided}")
        }
    }
}
