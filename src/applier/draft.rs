//! The one place that reads and plans. It writes nothing.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use jiff::Timestamp;

use crate::{
    applier::{
        context::Context,
        goal::{Goal, Request},
        helm_release::HelmRelease,
        read::{
            crds,
            revisions::{self, History},
            snapshot,
        },
        write::writer::Writer,
    },
    model::{
        Catalog, Failure, ObjectKey, Packed,
        record::{Outcome, Record},
        revision::{Revision, RevisionInfo},
        scrub,
    },
    plan::{
        Plan,
        bundle::Bundle,
        digest,
        event::{Action, Event},
        needs,
        options::Options,
        planner,
        record::{instance::Instance, undo::Undo},
        snapshot::Snapshot,
    },
    store::record::Stored,
};

/// A plan, with all that carrying it out takes.
pub struct Draft {
    pub plan: Plan,
    pub instance: Instance,
    pub options: Options,
    pub catalog: Catalog,
    pub bundle: Arc<Bundle>,
    /// The last revision that succeeded, if the plan had a use for it.
    pub previous: Option<Revision>,
    /// The live objects, if the digest needed them.
    pub bodies: HashMap<ObjectKey, Packed>,
    pub digest: Option<String>,
    pub release: Option<HelmRelease>,
    /// What `--rollback-on-failure` would do.
    pub undo: Option<Undo>,
    /// The version of the record that the plan was made from.
    pub version: Option<String>,
    /// How many further ConfigMaps the stored record has.
    pub parts: usize,
    /// The other namespaces with a record of this ID, if a delete looked.
    pub same_id_elsewhere: Vec<String>,
    /// If a person was asked about this very plan: the UIDs that their list showed as kept. Those
    /// stay, and no other plan may take this one's place.
    pub shown: Option<HashSet<String>>,
}

impl Draft {
    pub fn writer<'a>(&'a self, context: &'a Context<'a>) -> Writer<'a> {
        Writer {
            context,
            plan: &self.plan,
            options: &self.options,
            instance: &self.instance,
            catalog: &self.catalog,
            bodies: &self.bodies,
        }
    }
}

pub async fn prepare(
    context: &Context<'_>,
    goal: &mut Goal,
    options: &Options,
) -> Result<Draft, Failure> {
    let stored = match context.first_read.as_deref() {
        Some(stored) => stored.clone(),
        None => context.load().await?,
    };
    if let Some(stored) = &stored {
        (context.unless_stopped(goal.resume(context, &stored.record))).await?;
    }
    prepare_from(context, goal, options, stored).await
}

pub async fn prepare_from(
    context: &Context<'_>,
    goal: &mut Goal,
    options: &Options,
    stored: Option<Stored>,
) -> Result<Draft, Failure> {
    let stored_record = stored.as_ref().map(|stored| &stored.record);
    let mut history = History::of(
        stored_record
            .cloned()
            .unwrap_or_else(|| context.new_record()),
    );
    let Request {
        bundle,
        options,
        release,
    } = goal
        .request(context, stored_record, &mut history, options)
        .await?;
    let mut record = history.record.clone();
    let mut import = None;
    if let Some(release) = &release {
        let planned = release.import(context, &bundle, &record).await?;
        planned.enter(&mut record);
        import = Some(Arc::new(planned));
    }
    let head_uid = stored.as_ref().map(|stored| stored.head.uid.clone());
    let instance = Instance::new(
        record,
        head_uid,
        &context.settings,
        &options,
        Timestamp::now(),
    );
    (instance.inventory.keys()).for_each(|key| scrub::learn_name(&key.name));
    let needed = needs::revisions(&bundle, &instance, &options);
    let reads = async {
        let (snapshot, revisions, for_digest) = futures::join!(
            snapshot::read(
                context,
                &bundle,
                &instance,
                context.catalog.clone(),
                &options
            ),
            join_all(Vec::from_iter(
                needed.iter().map(|info| history.read(context, info))
            )),
            read_for_digest(context, &bundle, &instance, stored_record, &options),
        );
        Ok((snapshot?, revisions, for_digest))
    };
    let (mut snapshot, revisions, for_digest) = context.unless_stopped(reads).await?;
    let undo_target = Undo::target(&instance.record, &revisions, &options)?;
    snapshot.import = import;
    add_revisions(&mut snapshot, needed, revisions, &bundle, &instance)?;

    let plan_from = |snapshot: &Snapshot| planner::plan(&bundle, &instance, snapshot, &options);
    let plan = plan_from(&snapshot)?;
    let (bodies, key) = for_digest?;
    let mut draft = Draft {
        plan,
        instance: instance.clone(),
        options: options.clone(),
        catalog: snapshot.catalog.clone(),
        bundle: bundle.clone(),
        previous: None,
        bodies,
        digest: None,
        release,
        undo: None,
        version: Stored::version(&stored),
        parts: stored.as_ref().map_or(0, |stored| stored.parts),
        same_id_elsewhere: snapshot.same_id_elsewhere.clone().unwrap_or_default(),
        shown: None,
    };
    if has_drifted(context, &draft).await {
        snapshot.has_drifted = true;
        draft.plan = plan_from(&snapshot)?;
    }
    crds::guard(context, &mut draft.plan, &instance, &options).await?;
    draft.previous = snapshot.previous;
    if options.rollback_on_failure {
        draft.undo = Some(Undo::of(
            &draft.plan,
            &instance,
            stored_record,
            &options,
            undo_target,
        ));
    }
    if options.needs_digest() {
        if key.is_none() && digest::has_secrets(&bundle) {
            context.warn("the plan's digest leaves out the Secrets' values, since the namespace does not exist yet");
        }
        draft.digest = Some(digest::of(
            &draft.plan,
            &bundle,
            &draft.bodies,
            key.as_deref(),
            &instance,
            &options,
        ));
    }
    warn(context, &draft);
    Ok(draft)
}

async fn read_for_digest(
    context: &Context<'_>,
    bundle: &Bundle,
    instance: &Instance,
    stored: Option<&Record>,
    options: &Options,
) -> Result<(HashMap<ObjectKey, Packed>, Option<String>), Failure> {
    if !options.needs_digest() {
        return Ok(Default::default());
    }
    let key = async {
        if !digest::has_secrets(bundle) {
            return Ok(None);
        }
        revisions::digest_key(context, stored).await
    };
    futures::try_join!(
        snapshot::bodies(context, bundle, instance, &context.catalog),
        key
    )
}

/// A run can do without a revision that is forbidden or damaged, but must not take an outage for that.
fn add_revisions(
    snapshot: &mut Snapshot,
    needed: &[RevisionInfo],
    revisions: Vec<Result<Revision, Failure>>,
    bundle: &Bundle,
    instance: &Instance,
) -> Result<(), Failure> {
    if let Some(Err(failure)) = revisions
        .iter()
        .find(|read| read.as_ref().is_err_and(Failure::is_outage))
    {
        return Err(failure.clone());
    }
    let read: Vec<_> = revisions.iter().flatten().collect();
    snapshot.earlier = needs::earlier_manifests(bundle, instance, &read);
    if needed
        .first()
        .is_some_and(|info| info.outcome == Outcome::Succeeded)
    {
        snapshot.previous = revisions.into_iter().next().and_then(Result::ok);
    }
    Ok(())
}

/// Whether any step in doubt would change its object. Hooks and the history depend on it.
async fn has_drifted(context: &Context<'_>, draft: &Draft) -> bool {
    let quiet = context.quiet();
    let writer = draft.writer(&quiet);
    let tries: Vec<_> = draft
        .plan
        .in_doubt()
        .map(|step| writer.preview(step))
        .collect();
    let is_same =
        |event: &Event| matches!(event.change.action, Action::Unchanged | Action::Skipped);
    !join_all(tries).await.iter().all(is_same)
}

fn warn(context: &Context<'_>, draft: &Draft) {
    let (record, options) = (&draft.instance.record, &draft.options);
    draft
        .plan
        .warnings
        .iter()
        .for_each(|warning| context.warn(warning));
    if !options.command.applies() {
        return;
    }
    if !draft.instance.has_clusters_key {
        context.warn(format!(
            "{} keeps the label key {}, which it was created with",
            context.id, record.label_key
        ));
    }
    if let (Some(seconds), None, false) = (record.ttl_seconds, options.ttl, options.is_diff) {
        let ttl = humantime::format_duration(Duration::from_secs(seconds));
        context.warn(format!(
            "the expiry is renewed by {ttl}, as at the last --ttl; --ttl 0 clears it"
        ));
    }
}
