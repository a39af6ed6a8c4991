//! A chart as the input of a run: rendered for this instance, with the cluster's answers to `lookup`.

use crate::{
    applier::context::Context,
    bundle::Pairs,
    helm::{Helm, Reach, Rendered, Target, check_release_name},
    model::{Failure, ObjectExt, Resource, record::Record, some_of},
    plan::{bundle::Input, options::Options, write::manifest},
};

/// A chart, and the state of the instance that it is rendered for.
pub struct Rendering<'a> {
    helm: &'a Helm,
    pairs: &'a Pairs,
    pub release: String,
    is_upgrade: bool,
}

/// The names of those in `crds/` whose kind the cluster lacks.
fn absent_crds<'a>(context: &'a Context<'_>, input: &'a Input) -> impl Iterator<Item = &'a str> {
    let objects = input.manifests.iter().map(|manifest| &manifest.object);
    objects
        .filter(|object| input.shared_crds.contains(object.head().name()))
        .filter(|crd| {
            let is_absent = |own: &Resource| context.catalog.preferred(&own.kind).is_err();
            manifest::defined_by(crd).iter().any(is_absent)
        })
        .map(|crd| crd.head().name())
}

impl<'a> Rendering<'a> {
    pub fn new(
        context: &Context<'_>,
        helm: &'a Helm,
        pairs: &'a Pairs,
        record: Option<&Record>,
        is_takeover: bool,
        options: &Options,
    ) -> Result<Self, Failure> {
        let last = record.and_then(|record| record.release.clone());
        let release = (options.release.clone().or(last)).unwrap_or_else(|| context.id.to_string());
        check_release_name(&release)
            .map_err(|cause| Failure::bad_input(format!("{cause}. Name one with --release")))?;
        Ok(Self {
            helm,
            pairs,
            release,
            is_upgrade: is_takeover || record.is_some_and(|record| record.installed),
        })
    }

    /// With look-ups, unless the chart cannot be rendered before its own CRDs are installed. Such a
    /// render has absent CRDs, so it is only checked or shown, never applied.
    pub async fn input(&self, context: &Context<'_>) -> Result<Input, Failure> {
        let (input, is_client_side) = match self.render(context, &Reach::Cluster).await {
            Ok(input) => (input, false),
            Err(failure) => (self.client_side(context).await.ok_or(failure)?, true),
        };
        let absent = some_of(absent_crds(context, &input));
        if context.is_preview() && !absent.is_empty() {
            let how = match is_client_side {
                true => "client-side, without look-ups",
                false => "without their kinds",
            };
            context.warn(format!(
                "the chart's CRDs are not installed yet ({absent}), so it was rendered {how}: an apply installs them first, and its objects may differ"
            ));
        }
        Ok(input)
    }

    async fn client_side(&self, context: &Context<'_>) -> Option<Input> {
        let crds = context.unless_stopped(self.helm.crds()).await.ok()?;
        let own: Vec<_> = (crds.iter())
            .flat_map(|crd| manifest::defined_by(&crd.object))
            .collect();
        own.first()?;
        let version = context
            .cluster
            .get_path("/version".into(), "application/json");
        let version: serde_json::Value = version.await.ok()?.parse().ok()?;
        let resources = context.catalog.all().map(AsRef::as_ref).chain(&own);
        let names = |own: &Resource| {
            let with_kind = format!("{}/{}", own.api_version, own.kind.kind);
            [own.api_version.clone(), with_kind]
        };
        let api_versions: Vec<_> = resources.flat_map(names).collect();
        let reach = Reach::Client {
            kubernetes: version.text("/gitVersion"),
            api_versions: &api_versions,
        };
        let input = self.render(context, &reach).await.ok()?;
        let has_absent = absent_crds(context, &input).next().is_some();
        has_absent.then_some(input)
    }

    pub async fn render(&self, context: &Context<'_>, reach: &Reach<'_>) -> Result<Input, Failure> {
        let target = Target {
            release: &self.release,
            namespace: &context.namespace,
            is_upgrade: self.is_upgrade,
        };
        let title = self.helm.title();
        let both = async {
            let (rendered, title) = futures::join!(self.helm.render(&target, reach), title);
            Ok((rendered?, title?))
        };
        let (rendered, chart) = context.unless_stopped(both).await?;
        (rendered.warnings.iter()).for_each(|warning| context.warn(warning));
        Ok(Input {
            chart,
            ..rendered_input(rendered, self.pairs)?
        })
    }
}

/// What a program rendered, as the input of a run.
pub fn rendered_input(mut rendered: Rendered, pairs: &Pairs) -> Result<Input, Failure> {
    if rendered.manifests.is_empty() {
        Failure::together(rendered.problems)?;
        return Err(Failure::bad_input(
            "it renders no objects: check the input and its values. To remove the instance, use `earmark delete`",
        ));
    }
    pairs.add_to_all(&mut rendered.manifests);
    Ok(Input {
        manifests: rendered.manifests,
        problems: rendered.problems,
        shared_crds: rendered.crds,
        ..Input::default()
    })
}
