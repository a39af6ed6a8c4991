//! `bind cluster --auto`. The switch is felt by all, so these share one private cluster, in turn.

use std::{fs, path::PathBuf};

use super::place::*;
use crate::support::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

const TEMPLATES: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Name }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ .Release.Name }} }
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }} }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Name }} }
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {clusterIP: None, selector: {app: db}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: c, image: img}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";

#[test]
fn one_switch_attributes_every_release_and_fails_open() {
    let cluster = Cluster::start();
    (cluster.earmark("bind cluster --auto").code(2)).stderr_has("earmark install");
    cluster.install("");
    // With no more rights than it has in a Pod.
    let account = cluster.service_account("earmark-system", "earmark");
    let serve = || Server::start(account.earmark("serve"), cluster.webhook_address);
    let server = serve();
    cluster.await_tagging();
    let older = Release::install(&cluster, "older");

    let bound = cluster.earmark("bind cluster --auto").ok();
    bound.stdout_has("earmark audit -A --fix --watch");
    older.await_id(Some("older.older"));
    older.await_configuration_id();
    let shop = Release::install(&cluster, "shop");
    shop.await_id(Some("shop.shop"));
    assert_eq!(id_of(&cluster.get("/api/v1/namespaces/shop")), None);
    shop.an_upgrade_and_a_rollback_restart_nothing();
    cluster.install("--exempt-namespaces exempt");
    other_contexts_win(&cluster);
    an_unmarked_create_makes_no_call(&cluster);
    an_operator_that_came_later_is_named_with_its_cure(&cluster);
    let guarded = Place::on(&cluster).bind("--auto");
    guarded.create(CONFIG_MAPS, &marked("held", &guarded.name));

    drop(server);
    let outage = Release::install(&cluster, "outage");
    let drop_id = |path: &str| cluster.request("PATCH", path, &with_id(Value::Null));
    drop_id(&path("v1", "services", "shop", "db")).ok();
    drop_id(&path(RBAC, "clusterroles", "", "shop")).ok();
    assert!(!drop_id(&guarded.path(CONFIG_MAPS, "held")).is_ok());
    let refused = cluster.request("POST", &guarded.path(CONFIG_MAPS, ""), &named("new"));
    assert!(
        refused.body.contains("failed calling webhook"),
        "{refused:?}"
    );

    let _server = serve();
    cluster.await_tagging();
    (cluster.earmark("audit -A --fix --dry-run").ok()).stdout_has("ClusterRole/outage");
    outage.await_id(None);
    let place = Place::on(&cluster);
    let mut chosen = objects::labelled(marked("chosen", &place.name), LABEL, "chosen");
    (chosen["apiVersion"], chosen["kind"]) = ("v1".into(), "ConfigMap".into());
    let chosen_path = place.path(CONFIG_MAPS, "chosen");
    (cluster.kubectl("create --field-manager earmark/chosen -f - -n"))
        .arg(&place.name)
        .stdin(chosen.to_string())
        .ok();
    cluster.earmark("audit -A --fix").ok();
    assert_eq!(id_of(&cluster.get(&chosen_path)), Some("chosen"));
    for release in [older, shop, outage] {
        release.await_id(Some(&format!("{0}.{0}", release.name)));
        release.await_configuration_id();
    }
    cluster.earmark("audit -A").ok();

    cluster.earmark("unbind cluster").ok();
    let place = Place::on(&cluster);
    let created = place.create(CONFIG_MAPS, &marked("c", &place.name));
    assert_eq!(id_of(&created), None);
}

/// A Helm release in a namespace of the same name.
struct Release<'a> {
    cluster: &'a Cluster,
    name: &'static str,
    chart: PathBuf,
}

impl<'a> Release<'a> {
    /// Also provisions its volume.
    fn install(cluster: &'a Cluster, name: &'static str) -> Self {
        let manifest = cluster.file("Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}");
        let chart = manifest.parent().unwrap().to_owned();
        fs::create_dir(chart.join("templates")).unwrap();
        fs::write(chart.join("templates/all.yaml"), TEMPLATES).unwrap();
        let install = format!("install {name} -n {name} --create-namespace");
        cluster.helm(install).arg(&chart).ok();
        let claim = path("v1", "persistentvolumeclaims", name, "data-db-0");
        let claim = eventually("the volume claim", || cluster.find(&claim));
        cluster.create("/api/v1/persistentvolumes", &volume_for(name, &claim));
        Self {
            cluster,
            name,
            chart,
        }
    }

    #[track_caller]
    fn await_id(&self, id: Option<&str>) {
        let name = self.name;
        let paths = [
            path(RBAC, "clusterroles", "", name),
            path(RBAC, "clusterrolebindings", "", name),
            path("v1", "persistentvolumes", "", name),
            path("apps/v1", "statefulsets", name, "db"),
            path("v1", "services", name, "db"),
            path("v1", "endpoints", name, "db"),
            path("v1", "pods", name, "db-0"),
            path("v1", "persistentvolumeclaims", name, "data-db-0"),
            path(
                "v1",
                "secrets",
                name,
                &format!("sh.helm.release.v1.{name}.v1"),
            ),
        ];
        for path in paths {
            eventually(&format!("{path} to have the ID {id:?}"), || {
                (self.cluster.find(&path)).is_some_and(|object| id_of(&object) == id)
            });
        }
    }

    /// No webhook is sent one, so only an audit labels it.
    fn await_configuration_id(&self) {
        let path = path(ADMISSION, "validatingwebhookconfigurations", "", self.name);
        let id = format!("{0}.{0}", self.name);
        eventually("its ID", || id_of(&self.cluster.get(&path)) == Some(&id));
    }

    fn an_upgrade_and_a_rollback_restart_nothing(&self) {
        let (cluster, name) = (self.cluster, self.name);
        let state = || {
            let set = cluster.get(&path("apps/v1", "statefulsets", name, "db"));
            let pod = cluster.get(&path("v1", "pods", name, "db-0"));
            json!([
                set["spec"],
                set["metadata"]["generation"],
                pod["metadata"]["uid"]
            ])
        };
        let before = state();
        let upgrade = cluster.helm(format!("upgrade {name} -n {name}"));
        upgrade.arg(&self.chart).ok();
        cluster.helm(format!("rollback {name} -n {name}")).ok();
        assert_eq!(state(), before);
        self.await_id(Some(&format!("{name}.{name}")));
    }
}

fn other_contexts_win(cluster: &Cluster) {
    let id_in = |namespace: &str| {
        let dry_run = path("v1", "configmaps", namespace, "") + "?dryRun=All";
        let created = cluster.create(&dry_run, &marked("c", namespace));
        id_of(&created).map(str::to_owned)
    };
    cluster.create("/api/v1/namespaces", &named("exempt"));
    eventually("the new setting", || id_in("exempt").is_none());
    assert_eq!(id_in("kube-system"), None);
    assert_eq!(id_in("default").as_deref(), Some("r.default"));

    let out = cluster.namespace_with("out", json!({"earmark.dev/auto": "false"}));
    assert_eq!(id_in(&out), None);
    for (namespace, afterwards) in [(&*out, None), ("default", Some("r.default"))] {
        cluster.earmark(["bind", "namespace", namespace, ID]).ok();
        assert_eq!(id_in(namespace).as_deref(), Some(ID));
        cluster.earmark(["unbind", "namespace", namespace]).ok();
        assert_eq!(id_in(namespace).as_deref(), afterwards);
    }
}

fn an_unmarked_create_makes_no_call(cluster: &Cluster) {
    let (place, audit) = (Place::on(cluster), cluster.audit());
    let notes = json!({"metadata": {"labels": {"owner": "ann"}, "annotations": {"a": "b"}}});
    place.create(CONFIG_MAPS, &merged(named("plain"), notes));
    cluster.create(&path(RBAC, "clusterroles", "", ""), &named("plain"));
    place.create(CONFIG_MAPS, &marked("marked", &place.name));
    eventually("the creates to be logged", || {
        let mut creates = audit.requests();
        creates.retain(|request| request.verb == "create" && request.user == "admin");
        let calls: Vec<_> = creates.iter().map(Audited::webhook_calls).collect();
        (calls == [0, 0, 1]).then_some(()).ok_or(calls)
    });
}

fn an_operator_that_came_later_is_named_with_its_cure(cluster: &Cluster) {
    define_custom_kinds(cluster);
    let place = Place::on(cluster);
    let kind = json!({"apiVersion": "x.io/v1", "kind": "Free"});
    let owner = place.create("x.io/v1/frees", &merged(marked("f", &place.name), kind));
    let child = || place.create(CONFIG_MAPS, &child_of(&owner));
    assert_eq!(id_of(&child()), None);
    let audit = || cluster.earmark(format!("audit -n {}", place.name)).code(1);
    (audit().stderr_has("may not read Free.x.io")).stderr_has("earmark install");

    cluster.install("");
    eventually("a child to inherit", || id_of(&child()) == id_of(&owner));
    assert!(!audit().stderr.contains("may not read"));
}
