//! An apply from its start: manifests or a chart, and perhaps a Helm release to take over.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{
    applier::{
        context::{Context, Notice},
        rendering::{Rendering, absent_crds},
        run::Run,
        takeover::Handover,
        undo,
        write::Writer,
    },
    bundle::Pairs,
    helm::{Helm, Reach},
    model::{Catalog, Failure, Reason, Resource},
    plan::{
        bundle::{Bundle, Input},
        event::{Action, Change, Event},
        options::Options,
        write::{manifest, step::Intent},
    },
};

const DISCOVERY_PAUSE: Duration = Duration::from_millis(100);

pub enum Source {
    Manifests(Input),
    /// With what `--labels` and `--annotations` add.
    Chart(Box<Helm>, Pairs),
}

pub async fn apply(
    context: &Context<'_>,
    source: Source,
    from_helm: Option<&str>,
    options: &Options,
    report: &mut Vec<Change>,
) -> Result<(), Failure> {
    let mut options = options.clone();
    options.release = options.release.or(from_helm.map(str::to_owned));
    let handover = match from_helm {
        Some(name) => {
            let has_values = !matches!(&source, Source::Chart(helm, _) if !helm.chart.has_values());
            Handover::read(context, name, has_values, &options).await?
        }
        None => None,
    };
    let (helm, pairs);
    let (mut chart, input) = match source {
        Source::Manifests(input) => (None, input),
        Source::Chart(own_helm, own_pairs) => {
            (helm, pairs) = (own_helm, own_pairs);
            let chart =
                Rendering::new(context, &helm, &pairs, handover.is_some(), &options).await?;
            options.release = Some(chart.release.clone());
            let input = chart.first(context).await?;
            (Some(chart), input)
        }
    };
    let Some(handover) = handover else {
        return run(context, input, chart, &options, report).await;
    };
    let (takeover, preview) = handover.plan(context, input.clone(), &options).await?;
    if !context.writes() {
        return preview.preview(context, report).await;
    }
    let (before, after) = handover.import(context, &takeover).await?;
    if let Some(chart) = chart.as_mut().filter(|chart| chart.version == before) {
        chart.version = after;
    }
    let applied = run(context, input, chart, &options, report).await;
    handover.conclude(context, &takeover, applied).await
}

/// Helm installs `crds/` before it renders, so that the templates see those kinds. So does this.
async fn run(
    context: &Context<'_>,
    input: Input,
    chart: Option<Rendering<'_>>,
    options: &Options,
    report: &mut Vec<Change>,
) -> Result<(), Failure> {
    let chart = match chart {
        Some(chart) if context.writes() && absent_crds(context, &input).next().is_some() => chart,
        chart => {
            return super::apply::locked(context, input, chart.as_ref(), options, report).await;
        }
    };
    let bundle = Bundle::resolve(input, &context.new_record(), &context.catalog, options);
    let (stored, catalog) = (context.load().await?, context.catalog.clone());
    let first = Run::prepare(context, stored, catalog, &bundle, options).await?;
    undo::way_back(context, &first).await?;

    let outcome = async {
        let catalog = install_crds(context, &first, report).await?;
        let made: Vec<_> = report.iter().map(|change| change.object.clone()).collect();
        let is_told =
            |change: &Change| change.action != Action::Failed && made.contains(&change.object);
        let listener = |notice: Notice<'_>| match notice {
            Notice::Change(change) if is_told(change) => {}
            notice => context.tell(notice),
        };
        let context = &Context {
            catalog,
            listener: &listener,
            ..context.clone()
        };
        let (input, mut rest) = (chart.render(context, &Reach::Cluster).await?, Vec::new());
        let outcome = super::apply::locked(context, input, Some(&chart), options, &mut rest).await;
        report.extend(rest.into_iter().filter(|change| !is_told(change)));
        outcome
    };
    outcome.await.map_err(|failure| Failure {
        refused: failure.refused && report.is_empty(),
        ..failure
    })
}

/// Creates those of `crds/` that the plan would, and returns the catalog that has their kinds. They
/// name the record, so the apply that follows lists them, even if it is a later one.
async fn install_crds(
    context: &Context<'_>,
    run: &Run,
    report: &mut Vec<Change>,
) -> Result<Catalog, Failure> {
    let steps = run.plan.steps.iter();
    let steps: Vec<_> = steps
        .filter(|step| step.wanted.is_shared && step.intent == Intent::Create)
        .collect();
    let writer = Writer::new(
        context,
        &run.plan,
        &run.options,
        &run.instance,
        &run.catalog,
    );
    let writes: Vec<_> = steps.iter().map(|step| writer.write(step)).collect();
    let writes = async { Ok(futures::future::join_all(writes).await) };
    let events = context.guarded(None, writes).await?;
    for Event { change, .. } in &events {
        context.tell(Notice::Change(change));
        report.push(change.clone());
    }
    Event::outcome(&events)?;
    let kinds: Vec<_> = steps
        .iter()
        .flat_map(|step| manifest::defined_by(&step.wanted.manifest))
        .collect();
    let deadline = Instant::now() + context.timeout;
    let served = async {
        loop {
            let catalog = context.cluster.discover().await?;
            let is_lacking =
                |own: &&Resource| catalog.resolve(&own.api_version, &own.kind.kind).is_err();
            match kinds.iter().find(is_lacking) {
                None => return Ok(catalog),
                Some(_) if Instant::now() < deadline => sleep(DISCOVERY_PAUSE).await,
                Some(Resource { kind, .. }) => {
                    let cause = format!("the kind {kind} is not served: see its CRD's conditions");
                    return Err(Failure::new(Reason::Timeout, cause));
                }
            }
        }
    };
    context.unless_stopped(served).await
}
