//! The objects that Helm or kustomize printed. No I/O.

use super::sources::{self, Source};
use crate::{
    bundle::Reader,
    model::{
        Failure, Manifest, Packed,
        revision::{ChartInfo, Release},
    },
};

/// What Helm says of any chart with `crds/`, which the applier sees to.
const NOISE: &str = "contains CRDs. Rendering may fail";

#[derive(Default)]
pub struct Rendered {
    pub manifests: Vec<Manifest<Packed>>,
    /// How many of the first manifests come from `crds/`.
    pub crd_count: usize,
    pub problems: Vec<Failure>,
    pub warnings: Vec<String>,
    pub chart: ChartInfo,
    pub release: Option<Release>,
}

impl Rendered {
    pub(super) fn of(reader: Reader, mut warnings: Vec<String>) -> Self {
        warnings.extend_from_slice(reader.warnings());
        let (manifests, problems) = reader.finish_packed();
        Self {
            manifests,
            problems,
            warnings,
            ..Self::default()
        }
    }

    pub(super) fn of_chart(crds: &[Source], templates: &[Source], said: &[String]) -> Self {
        let read = |files| Self::of(sources::read(files), Vec::new());
        let (mut all, templates) = (read(crds), read(templates));
        all.crd_count = all.manifests.len();
        all.manifests.extend(templates.manifests);
        all.problems.extend(templates.problems);
        all.warnings.extend(templates.warnings);
        let said = said.iter().filter(|line| !line.contains(NOISE));
        all.warnings
            .extend(said.map(|line| format!("helm: {line}")));
        all
    }
}
