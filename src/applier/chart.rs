//! A chart as the input of a run: rendered for this instance, with its last values and the cluster's
//! answers to `lookup`.

use serde_json::Value;

use crate::{
    applier::{context::Context, read::revisions::History},
    bundle::{Pairs, Reader},
    helm::{Capabilities, Helm, Rendered, Storage, Target, check_release_name},
    model::{Failure, ObjectExt, Resource, revision::Values, some_of},
    plan::{
        bundle::{Bundle, Input},
        options::Options,
        record::values::{self, Last},
        write::manifest,
    },
};

/// Renders the chart, and sets the release's name in `options`.
pub async fn bundle(
    context: &Context<'_>,
    helm: &Helm,
    pairs: &Pairs,
    history: &mut History,
    is_takeover: bool,
    options: &mut Options,
) -> Result<Bundle, Failure> {
    let record = &history.record;
    let (is_upgrade, revision) = (record.installed, record.next_revision());
    let release = (options.release.clone().or(record.release.clone()))
        .unwrap_or_else(|| context.id.to_string());
    check_release_name(&release)
        .map_err(|cause| Failure::bad_input(format!("{cause}. Name one with --release")))?;
    let render = async |reused: Option<&Values>| {
        let target = Target {
            release: &release,
            namespace: &context.namespace,
            is_upgrade,
            revision,
            reused,
        };
        context
            .unless_stopped(render(context, helm, &target, pairs))
            .await
    };
    let read_last = history.last_values(context);
    let builds_on_the_last = helm.chart.request().builds_on_the_last();
    let (mut input, last);
    if builds_on_the_last {
        last = match read_last.await? {
            Last::Nothing if options.adopt => helms_values(context, &release).await?,
            last => last,
        };
        input = render(last.stored()).await?;
    } else {
        (input, last) = futures::try_join!(render(None), read_last)?;
    }

    let record = &history.record;
    // Helm accepts a chart that renders nothing, and that does no harm while there is nothing to prune.
    if is_takeover
        || record
            .inventory
            .iter()
            .any(|entry| !entry.object.group_kind().is_namespace())
    {
        check_not_empty(&input)?;
    }
    let lacks_values = builds_on_the_last && last == Last::Unknown;
    input.marks = Some(release.clone());
    if lacks_values {
        values::leave_unknown(&mut input, record);
    }
    options.release = Some(release);
    let mut bundle = Bundle::resolve(input, record, &context.catalog, options);
    bundle.lacks_values = lacks_values;
    bundle.has_new_values = !lacks_values && values::are_new(&bundle, &last, record);
    Ok(bundle)
}

/// The values of a release that Helm still has, for a chart that adopts its objects.
async fn helms_values(context: &Context<'_>, name: &str) -> Result<Last, Failure> {
    let storage = match Storage::list(&context.cluster, &context.namespace, name).await {
        Ok(storage) if !storage.is_empty() => storage,
        Err(failure) if failure.is_outage() => return Err(failure),
        _ => return Ok(Last::Nothing),
    };
    let current = storage
        .read_current(&context.cluster)
        .await
        .unwrap_or_default();
    let values = current
        .into_iter()
        .next()
        .and_then(|revision| revision.release.values);
    Ok(values.map_or(Last::Unknown, Last::Stored))
}

/// With look-ups, unless the chart cannot be rendered before its own CRDs are installed.
async fn render(
    context: &Context<'_>,
    helm: &Helm,
    target: &Target<'_>,
    pairs: &Pairs,
) -> Result<Input, Failure> {
    let (rendered, how, render_failure) =
        match helm.render(target, capabilities(context, &[], true)).await {
            Ok(rendered) => (rendered, "without their kinds", None),
            Err(failure) => match client_side(context, helm, target).await {
                Some(rendered) => (rendered, "client-side, without look-ups", Some(failure)),
                None => return Err(failure),
            },
        };
    (rendered.warnings.iter()).for_each(|warning| context.warn(warning));
    let absent = some_of(absent_crds(context, &rendered));
    if context.is_preview() && !absent.is_empty() {
        context.warn(format!(
            "the chart's CRDs are not installed yet ({absent}), so it was rendered {how}: an apply installs them first, and its objects may differ"
        ));
    }
    Ok(Input {
        render_failure,
        ..as_input(rendered, pairs)
    })
}

async fn client_side(context: &Context<'_>, helm: &Helm, target: &Target<'_>) -> Option<Rendered> {
    let (shown, mut reader) = (helm.crds().await.ok()?, Reader::default());
    reader.read("crds", &shown);
    let (crds, _) = reader.finish_packed();
    let own: Vec<_> = (crds.iter())
        .flat_map(|crd| manifest::defined_by(&crd.object))
        .collect();
    own.first()?;
    let capabilities = capabilities(context, &own, false).await.ok()?;
    let rendered = helm
        .render_client_side(target, &capabilities, &shown)
        .await
        .ok()?;
    let has_absent = absent_crds(context, &rendered).next().is_some();
    has_absent.then_some(rendered)
}

/// The cluster's, and the kinds in `coming`.
async fn capabilities(
    context: &Context<'_>,
    coming: &[Resource],
    has_lookups: bool,
) -> Result<Capabilities, Failure> {
    let version = context
        .cluster
        .get_path("/version".into(), "application/json");
    let version: Value = version.await?.parse()?;
    let resources = context.catalog.all().map(AsRef::as_ref).chain(coming);
    let names = |own: &Resource| {
        let with_kind = format!("{}/{}", own.api_version, own.kind.kind);
        [own.api_version.clone(), with_kind]
    };
    Ok(Capabilities {
        kubernetes: version.text("/gitVersion").to_owned(),
        api_versions: resources.flat_map(names).collect(),
        has_lookups,
    })
}

/// The names of those in `crds/` whose kind the cluster lacks.
fn absent_crds<'a>(
    context: &'a Context<'_>,
    rendered: &'a Rendered,
) -> impl Iterator<Item = &'a str> {
    let crds = rendered.manifests[..rendered.crd_count].iter();
    crds.map(|manifest| &manifest.object)
        .filter(|crd| {
            let is_absent = |own: &Resource| context.catalog.preferred(&own.kind).is_err();
            manifest::defined_by(crd).iter().any(is_absent)
        })
        .map(|crd| crd.head().name())
}

/// What a program rendered, as the input of a run.
pub fn rendered_input(rendered: Rendered, pairs: &Pairs) -> Result<Input, Failure> {
    let input = as_input(rendered, pairs);
    check_not_empty(&input).map(|()| input)
}

fn check_not_empty(input: &Input) -> Result<(), Failure> {
    if !input.manifests.is_empty() {
        return Ok(());
    }
    Failure::together(input.problems.clone())?;
    Err(Failure::bad_input(
        "it renders no objects: check the input and its values. To remove the instance, use `earmark delete`",
    ))
}

fn as_input(mut rendered: Rendered, pairs: &Pairs) -> Input {
    pairs.add_to_all(&mut rendered.manifests);
    Input {
        manifests: rendered.manifests,
        problems: rendered.problems,
        crd_count: rendered.crd_count,
        chart: rendered.chart,
        release: rendered.release,
        ..Input::default()
    }
}
