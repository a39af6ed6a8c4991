//! When each object is applied, and when it is removed.

use std::{cmp::Reverse, collections::HashMap};

use serde_json::Value;

use crate::{
    model::{
        GroupKind, Kind, ObjectExt, ObjectKey,
        record::{Class, Order, Phase},
    },
    plan::hooks::annotations::{HookRun, SYNC_WAVE, When},
};

const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";
/// The order in which Helm installs kinds.
const HOOK_KINDS: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodDisruptionBudget \
    ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim ClusterRole \
    ClusterRoleBinding Role RoleBinding Service DaemonSet Pod ReplicationController ReplicaSet Deployment \
    HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress APIService \
    MutatingWebhookConfiguration ValidatingWebhookConfiguration";

/// An object's stage, and the objects that must be ready before it, by position in the bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub order: Order,
    pub needs: Vec<usize>,
}

/// The order of a kind that nothing else places.
pub fn usual(kind: &GroupKind) -> Order {
    let class = kind.class();
    let phase = if class == Class::Definition {
        Phase::Foundation
    } else {
        Phase::Main
    };
    Order {
        phase,
        wave: 0,
        class,
        depth: 0,
    }
}

/// Places every object. `is_left_out` tells the dependencies that this run does not apply from
/// those that the bundle lacks. Each problem comes with the position of the object at fault.
/// `moved_to` is the namespace that replaced those of the manifests, if one did.
pub fn place(
    objects: &[(&Value, Option<&HookRun>)],
    moved_to: Option<&str>,
    has_waves: bool,
    is_left_out: impl Fn(&ObjectKey) -> bool,
) -> (Vec<Placement>, Vec<(usize, String)>) {
    let positions: HashMap<ObjectKey, usize> = objects
        .iter()
        .enumerate()
        .map(|(at, (object, _))| (object.reference().key(), at))
        .collect();
    let mut problems = Vec::new();
    let mut placements = Vec::with_capacity(objects.len());
    for (at, &(object, hook)) in objects.iter().enumerate() {
        let mut placement = Placement {
            order: usual(&object.group_kind()),
            needs: Vec::new(),
        };
        if let Err(problem) = refine(&mut placement.order, object, hook, has_waves) {
            problems.push((at, problem));
        }
        let references = object
            .annotation(DEPENDS_ON)
            .unwrap_or_default()
            .split(',')
            .map(str::trim);
        for reference in references.filter(|reference| !reference.is_empty()) {
            match dependency(reference, moved_to).map(|key| (positions.get(&key), key)) {
                Some((Some(&needed), _)) => placement.needs.push(needed),
                Some((None, key)) if is_left_out(&key) => {}
                Some(_) => problems.push((at, format!("it depends on {reference}, which is not in the manifests: add it, or correct {DEPENDS_ON}"))),
                None => problems.push((at, format!("{reference:?} in {DEPENDS_ON} is neither group/namespaces/namespace/Kind/name nor group/Kind/name"))),
            }
        }
        placements.push(placement);
    }
    one_hook_at_a_time(&mut placements, objects);
    let circular = follow_dependencies(&mut placements).into_iter();
    problems.extend(circular.map(|at| {
        (
            at,
            format!("its {DEPENDS_ON} leads into a circle: remove one link"),
        )
    }));
    (placements, problems)
}

fn refine(
    order: &mut Order,
    object: &Value,
    hook: Option<&HookRun>,
    has_waves: bool,
) -> Result<(), String> {
    if order.phase == Phase::Foundation {
        return Ok(());
    }
    // Only an administrator may bind a role that does not exist yet, and a token is deleted if its
    // ServiceAccount does not.
    order.depth = match object.group_kind().known() {
        Kind::RoleBinding | Kind::ClusterRoleBinding => 1,
        Kind::Secret if object.text("/type") == "kubernetes.io/service-account-token" => 1,
        _ => 0,
    };
    if let Some(run) = hook {
        order.wave = run.hook.weight;
        match run.when {
            When::Before => order.phase = Phase::PreHook,
            // After the rest of its wave.
            When::During => (order.class, order.depth) = (Class::Extension, u32::MAX / 2),
            When::After | When::OnFailure => order.phase = Phase::PostHook,
        }
    } else if let Some(wave) = object.annotation(SYNC_WAVE).filter(|_| has_waves) {
        order.wave = wave
            .trim()
            .parse()
            .map_err(|_| format!("its {SYNC_WAVE} is {wave:?}: write a whole number"))?;
    }
    Ok(())
}

fn dependency(reference: &str, moved_to: Option<&str>) -> Option<ObjectKey> {
    let (group, namespace, kind, name) = match reference.split('/').collect::<Vec<_>>()[..] {
        [group, "namespaces", namespace, kind, name] => {
            (group, moved_to.unwrap_or(namespace), kind, name)
        }
        [group, kind, name] => (group, "", kind, name),
        _ => return None,
    };
    Some(ObjectKey {
        kind: GroupKind::new(group, kind),
        namespace: namespace.into(),
        name: name.into(),
    })
}

/// Hooks run in turn, and charts rely on it. Of equal weight, Helm takes them by name and then by
/// kind, and Argo CD by kind and then by name.
fn one_hook_at_a_time(placements: &mut [Placement], objects: &[(&Value, Option<&HookRun>)]) {
    let mut hooks: Vec<_> = (placements.iter_mut().zip(objects))
        .filter_map(|(placement, (object, run))| Some((placement, *object, (*run)?)))
        .filter(|(placement, ..)| placement.order.phase != Phase::Foundation)
        .collect();
    hooks.sort_by_key(|(_, object, run)| {
        let kind = object.text("/kind");
        let rank = HOOK_KINDS
            .split_whitespace()
            .position(|known| known == kind);
        let first = if run.hook.is_argo { "" } else { object.name() };
        (
            run.hook.weight,
            first,
            rank.unwrap_or(usize::MAX),
            kind,
            object.name(),
        )
    });
    for (turn, (placement, ..)) in (0..).zip(hooks) {
        match placement.order.phase {
            Phase::Main => placement.order.depth += turn,
            _ => placement.order.wave = turn.into(),
        }
    }
}

/// Moves each object behind what it needs. Returns those that a circle holds up.
fn follow_dependencies(placements: &mut [Placement]) -> Vec<usize> {
    let mut dependents = vec![Vec::new(); placements.len()];
    for (at, placement) in placements.iter().enumerate() {
        placement
            .needs
            .iter()
            .for_each(|&needed| dependents[needed].push(at));
    }
    let mut unmet: Vec<usize> = placements
        .iter()
        .map(|placement| placement.needs.len())
        .collect();
    let mut settled: Vec<usize> = (0..unmet.len()).filter(|&at| unmet[at] == 0).collect();
    while let Some(needed) = settled.pop() {
        let order = placements[needed].order;
        for &at in &dependents[needed] {
            placements[at].order = placements[at].order.max(Order {
                depth: order.depth + 1,
                ..order
            });
            unmet[at] -= 1;
            if unmet[at] == 0 {
                settled.push(at);
            }
        }
    }
    (0..unmet.len()).filter(|&at| unmet[at] > 0).collect()
}

/// Sorts what is to be removed into stages: the order of applying, backwards, except that an
/// operator or API server must outlive the objects that it serves.
pub fn removal_stages<'a, T>(
    objects: Vec<T>,
    describe: impl Fn(&T) -> (&'a GroupKind, Order),
) -> Vec<Vec<T>> {
    let is = |wanted| move |(kind, _): &(&GroupKind, Order)| kind.class() == wanted;
    let first_workload = objects
        .iter()
        .map(&describe)
        .filter(is(Class::Workload))
        .map(|(_, order)| order)
        .min();
    let mut stages = std::collections::BTreeMap::<_, Vec<T>>::new();
    for object in objects {
        let (kind, mut order) = describe(&object);
        let tier = match kind.class() {
            Class::Extension if kind.is(Kind::ApiService) => {
                order = Order {
                    class: Class::Workload,
                    depth: u32::MAX,
                    ..order
                };
                2
            }
            Class::Extension => 0,
            // Applied before any workload, so its operator, if the bundle has it, came later.
            Class::Custom if first_workload.is_some_and(|first| order < first) => 1,
            _ => 2,
        };
        stages
            .entry((tier, Reverse(order)))
            .or_default()
            .push(object);
    }
    stages.into_values().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::hooks::annotations::{Hook, Occasion};

    fn object(api_version: &str, kind: &str, name: &str, annotations: Value) -> Value {
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "n", "annotations": annotations}})
    }

    fn placed(objects: &[Value]) -> Result<Vec<Placement>, Vec<(usize, String)>> {
        let run = |object| {
            let hook = Hook::of(object)?;
            let (event, when) = hook.on(Occasion::Install).next()?;
            Some(HookRun {
                hook,
                event,
                when,
                state: 0,
                is_twin: false,
                is_generated: false,
            })
        };
        let runs: Vec<_> = objects.iter().map(run).collect();
        let objects: Vec<_> = objects
            .iter()
            .zip(runs.iter().map(Option::as_ref))
            .collect();
        let (placements, problems) = place(&objects, None, true, |key| key.name == "filtered");
        if problems.is_empty() {
            Ok(placements)
        } else {
            Err(problems)
        }
    }

    fn stages(objects: &[Value]) -> String {
        let mut stages = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (placement, object) in placed(objects).unwrap().iter().zip(objects) {
            stages
                .entry(placement.order)
                .or_default()
                .push(object.name());
        }
        stages
            .values()
            .map(|names| names.join("+"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn removal(objects: &[Value]) -> String {
        let kinds: Vec<_> = objects.iter().map(Value::group_kind).collect();
        let placed = placed(objects)
            .unwrap()
            .into_iter()
            .zip(objects)
            .zip(&kinds);
        let objects =
            placed.map(|((placement, object), kind)| (kind, placement.order, object.name()));
        let stages = removal_stages(objects.collect(), |(kind, order, _)| (*kind, *order));
        let names = |stage: &Vec<(_, _, &str)>| {
            stage
                .iter()
                .map(|object| object.2)
                .collect::<Vec<_>>()
                .join("+")
        };
        stages.iter().map(names).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn kinds_go_in_one_pass_and_come_out_backwards() {
        let objects = [
            object(
                "admissionregistration.k8s.io/v1",
                "MutatingWebhookConfiguration",
                "hook",
                json!({}),
            ),
            object("apiregistration.k8s.io/v1", "APIService", "api", json!({})),
            object(
                "gateway.networking.k8s.io/v1",
                "Gateway",
                "custom",
                json!({}),
            ),
            object("apps/v1", "Deployment", "web", json!({})),
            object(
                "rbac.authorization.k8s.io/v1",
                "RoleBinding",
                "binding",
                json!({}),
            ),
            object("v1", "Service", "service", json!({})),
            object("v1", "Namespace", "ns", json!({SYNC_WAVE: "5"})),
        ];
        assert_eq!(stages(&objects), "ns service binding web custom hook+api");
        assert_eq!(removal(&objects), "hook custom api web binding service ns");
    }

    #[test]
    fn hooks_waves_and_dependencies_add_order() {
        let hook = |event, weight| json!({"helm.sh/hook": event, "helm.sh/hook-weight": weight});
        let objects = [
            object("batch/v1", "Job", "post", hook("post-install", "-9")),
            object("batch/v1", "Job", "pre-b", hook("pre-install", "2")),
            object("batch/v1", "Job", "pre-a", hook("pre-install", "2")),
            object("v1", "ServiceAccount", "pre-z", hook("pre-install", "2")),
            object("batch/v1", "Job", "pre-light", hook("pre-install", "-10")),
            object("v1", "ConfigMap", "late", json!({SYNC_WAVE: "1"})),
            object(
                "v1",
                "ConfigMap",
                "after-web",
                json!({DEPENDS_ON: "apps/namespaces/n/Deployment/web, /Namespace/filtered"}),
            ),
            object(
                "apps/v1",
                "Deployment",
                "web",
                json!({DEPENDS_ON: "apps/namespaces/n/Deployment/db"}),
            ),
            object("apps/v1", "Deployment", "db", json!({})),
            object("x.io/v1", "Thing", "early", json!({SYNC_WAVE: "-1"})),
        ];
        assert_eq!(
            stages(&objects),
            "pre-light pre-a pre-b pre-z early db web after-web late post"
        );
        assert_eq!(placed(&objects).unwrap()[6].needs, [7]);
    }

    #[test]
    fn an_operator_outlives_a_custom_resource_of_an_earlier_wave() {
        let objects = [
            object("x.io/v1", "Thing", "thing", json!({SYNC_WAVE: "-1"})),
            object("apps/v1", "Deployment", "operator", json!({})),
        ];
        assert_eq!(removal(&objects), "thing operator");
    }

    #[test]
    fn bad_annotations_are_named() {
        for (annotations, expected) in [
            (json!({SYNC_WAVE: "soon"}), "whole number"),
            (json!({DEPENDS_ON: "web"}), "neither"),
            (
                json!({DEPENDS_ON: "/namespaces/n/ConfigMap/other"}),
                "not in the manifests",
            ),
            (json!({DEPENDS_ON: "/namespaces/n/ConfigMap/a"}), "circle"),
        ] {
            let problems = placed(&[object("v1", "ConfigMap", "a", annotations)]).unwrap_err();
            assert!(problems[0].1.contains(expected), "{problems:?}");
        }
    }
}
