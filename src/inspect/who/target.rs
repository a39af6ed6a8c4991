//! `KIND/NAME`, read as kubectl reads it. No I/O.

use std::sync::Arc;

use crate::{
    cluster::Catalog,
    model::{Failure, Kind, Reason, Resource, some_of},
};

/// The kinds that are asked about most, each with its short name.
const COMMON_KINDS: [(Kind, &str); 11] = [
    (Kind::Pod, "po"),
    (Kind::Deployment, "deploy"),
    (Kind::ReplicaSet, "rs"),
    (Kind::StatefulSet, "sts"),
    (Kind::DaemonSet, "ds"),
    (Kind::Job, "job"),
    (Kind::CronJob, "cj"),
    (Kind::Service, "svc"),
    (Kind::ConfigMap, "cm"),
    (Kind::Secret, "secret"),
    (Kind::VolumeClaim, "pvc"),
];

#[derive(Debug, PartialEq, Eq)]
pub struct Target<'a> {
    pub kind: &'a str,
    pub name: &'a str,
}

impl<'a> Target<'a> {
    /// `KIND/NAME`, or `KIND` and `NAME`.
    pub fn parse(first: &'a str, second: Option<&'a str>) -> Result<Self, Failure> {
        let (kind, name) = match second {
            Some(name) => (first, name),
            None => first.split_once('/').unwrap_or_default(),
        };
        let is_word = |text: &str| !["", ".", ".."].contains(&text) && !text.contains('/');
        if is_word(kind) && is_word(name) {
            return Ok(Self { kind, name });
        }
        let given = [Some(first), second].into_iter().flatten();
        let given = given.collect::<Vec<_>>().join(" ");
        Err(Failure::bad_input(format!(
            "{given:?} does not name one object: write KIND/NAME, as in deploy/web"
        )))
    }

    /// What [`Self::resolve`] will probably say, if that can be told without discovery.
    pub(super) fn likely_resource(&self) -> Option<&'static Arc<Resource>> {
        COMMON_KINDS.iter().find_map(|(kind, short_name)| {
            let resource = kind.resource();
            let names = [&*resource.kind.kind, &resource.plural, short_name];
            let is_named = names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(self.kind));
            is_named.then_some(resource)
        })
    }

    /// The kind, and a warning if another custom kind answers to the same name. A full name comes
    /// before a short one, and Kubernetes' own kinds before others.
    pub fn resolve<'c>(
        &self,
        catalog: &'c Catalog,
    ) -> Result<(&'c Arc<Resource>, Option<String>), Failure> {
        let wanted = self.kind.to_ascii_lowercase();
        let (word, qualifier) = wanted.split_once('.').unwrap_or((&wanted, ""));
        let mut matches = Vec::new();
        for resource in catalog.all().filter(|resource| resource.supports("get")) {
            let (kind, group) = (&resource.kind, &resource.kind.group);
            let is_full = kind.kind.eq_ignore_ascii_case(word) || resource.plural == word;
            let is_short = resource.short_names.iter().any(|short| short == word);
            let has_version = |(version, of): (&str, &str)| {
                let api_version = format!("{of}/{version}");
                let api_version = api_version.trim_start_matches('/');
                of == group && catalog.resolve(api_version, &kind.kind).is_ok()
            };
            let is_exact = qualifier.is_empty()
                || qualifier == group
                || qualifier.split_once('.').is_some_and(has_version);
            if (is_full || is_short) && (is_exact || group.starts_with(qualifier)) {
                matches.push(((!is_exact, !is_full, kind.is_custom()), resource));
            }
        }
        matches.sort_by_key(|(rank, _)| *rank);
        let Some(&(rank, resource)) = matches.first() else {
            return Err(self.unknown(catalog));
        };
        let rivals = matches[1..].iter().filter(|(own, _)| *own == rank);
        let rivals = some_of(rivals.map(|(_, rival)| &rival.kind));
        let warning = (resource.kind.is_custom() && !rivals.is_empty()).then(|| {
            let (given, chosen) = (self.kind, &resource.kind);
            format!("{given} was taken for {chosen}, and could also mean {rivals}")
        });
        Ok((resource, warning))
    }

    fn unknown(&self, catalog: &Catalog) -> Failure {
        let message = format!("the cluster serves no kind {:?}", self.kind);
        match some_of(catalog.groups_down()) {
            down if down.is_empty() => {
                Failure::bad_input(format!("{message}: see `kubectl api-resources`"))
            }
            down => Failure::new(
                Reason::Unavailable,
                format!("{message}, unless in an API group that is down: {down}"),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_object_is_named_in_one_word_or_two() {
        let web = Ok(Target {
            kind: "po",
            name: "web",
        });
        assert_eq!(Target::parse("po/web", None), web);
        assert_eq!(Target::parse("po", Some("web")), web);
        for text in ["", "po", "po/", "/web", "po/..", "po/web/log"] {
            assert!(Target::parse(text, None).is_err(), "{text}");
        }
        assert!(Target::parse("po/a", Some("po/b")).is_err());
    }

    #[test]
    fn a_kind_is_chosen_as_kubectl_chooses_it() {
        let mut catalog = Catalog::default();
        for (api_version, kind, plural, short) in [
            ("v1", "Service", "services", "svc"),
            ("a.io/v1", "Service", "services", "ksvc"),
            ("a.io/v1", "Deployment", "deployments", "widget"),
            ("apps/v1", "Deployment", "deployments", "deploy"),
            ("b.io/v1", "Widget", "widgets", "w"),
            ("c.io/v1", "Widget", "widgets", "w"),
        ] {
            catalog.add(Resource {
                short_names: vec![short.into()],
                verbs: vec!["get".into()],
                ..Resource::new(api_version, kind, plural, true)
            });
        }
        for (kind, expected) in [
            ("svc", Some(("Service", false))),
            ("SERVICES", Some(("Service", false))),
            ("services.v1.", Some(("Service", false))),
            ("service.a.io", Some(("Service.a.io", false))),
            ("deployment", Some(("Deployment.apps", false))),
            ("deploy.apps", Some(("Deployment.apps", false))),
            ("deployments.v1.apps", Some(("Deployment.apps", false))),
            ("widget", Some(("Widget.b.io", true))),
            ("w.c", Some(("Widget.c.io", false))),
            ("deployments.v9.apps", None),
            ("apps", None),
        ] {
            let found = Target { kind, name: "x" }.resolve(&catalog).ok();
            let found = found.map(|(own, warning)| (own.kind.to_string(), warning.is_some()));
            let expected = expected.map(|(kind, warns)| (kind.to_owned(), warns));
            assert_eq!(found, expected, "{kind}");
        }
    }
}
