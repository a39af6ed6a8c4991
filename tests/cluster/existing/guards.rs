//! What `adopt` and `release` leave, and name.

use super::{await_pods, create, id_at, message, pods};
use crate::support::{objects::*, *};

#[test]
fn objects_of_another_instance_or_of_a_record_are_left() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("others");
    let applied = manifest(&[workload("Deployment", "web"), config_map("member")]);
    cluster
        .earmark(format!("apply a -n {ns} -f -"))
        .stdin(applied)
        .ok();
    await_pods(cluster, &ns, 1);
    let at = |name| path("v1", "configmaps", &ns, name);
    let mut copy = labelled(config_map("copy"), LABEL, "a");
    copy["metadata"]["annotations"] = cluster.get(&at("member"))["metadata"]["annotations"].take();
    create(
        cluster,
        &ns,
        &[copy, labelled(config_map("theirs"), LABEL, "c")],
    );

    let report = cluster
        .earmark(format!("adopt b --from a -n {ns} -o json"))
        .json();
    assert_eq!(kinds_with(&report, "action", "moved"), "ConfigMap");
    for (object, why) in [
        ("ConfigMap/member", "the record of a lists it"),
        ("ConfigMap/theirs", "belongs to instance c"),
        ("Deployment/web", "the record of a lists it"),
        ("Pod", "follows its owner"),
    ] {
        assert!(message(entry(&report, object)).contains(why), "{report:#}");
    }
    for command in ["release a --restart", "adopt d --restart"] {
        let output = cluster.earmark(format!("{command} -n {ns}")).ok();
        output.stdout_has("ConfigMap/member").stdout_has("skipped");
    }
    let ids = ["member", "copy", "theirs"].map(|name| id_at(cluster, &at(name)).unwrap());
    assert_eq!(ids, ["a", "b", "c"]);
    let web = cluster.get(&path("apps/v1", "deployments", &ns, "web"));
    assert_eq!(web["metadata"]["generation"], 1);
}

#[test]
fn no_selector_loses_its_pods() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("selectors");
    for hazard in ["contains-key", "key-doesnotexist"] {
        let file = cases().join(format!("hazards/deployment-selector-{hazard}.yaml"));
        cluster.kubectl(format!("apply -n {ns} -f")).arg(file).ok();
    }
    let mut served = labelled(workload("Deployment", "web"), LABEL, "served");
    served["spec"]["template"]["metadata"]["labels"][LABEL] = "served".into();
    let mut front = service("web");
    front["spec"]["selector"][LABEL] = "served".into();
    create(cluster, &ns, &[served, front]);
    let identities = |pods: Vec<Value>| {
        let identity = |pod: &Value| format!("{} {:?}", name_of(pod), id_of(pod));
        pods.iter().map(identity).collect::<Vec<_>>()
    };
    let before = identities(await_pods(cluster, &ns, 3));

    for (command, object, holder) in [
        ("adopt a", "Deployment/sn", "Deployment"),
        ("adopt a", "Deployment/sk", "Deployment"),
        ("adopt a --from served", "Deployment/web", "Service"),
        ("release served", "Deployment/web", "Service"),
    ] {
        let report = cluster
            .earmark(format!("{command} -n {ns} --restart -o json"))
            .code(1)
            .json();
        let left = entry(&report, object);
        assert_eq!(left["action"], "skipped");
        assert!(
            message(left).contains(&format!("selector of {holder}")),
            "{left}"
        );
        assert_eq!(identities(pods(cluster, &ns)), before, "{command}");
    }
    let deployments = cluster.list(&path("apps/v1", "deployments", &ns, ""));
    assert!(
        deployments
            .iter()
            .all(|one| one["metadata"]["generation"] == 1)
    );
}

#[test]
fn a_child_follows_a_cluster_scoped_owner_or_one_that_cannot_be_read() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("outside");
    let (api, name) = ("rbac.authorization.k8s.io/v1", unique("owner"));
    let role = labelled(json!({"metadata": {"name": name}}), LABEL, "b");
    let role = cluster.create(&path(api, "clusterroles", "", ""), &role);
    let mut child = config_map("child");
    child["metadata"]["ownerReferences"] = json!([{"apiVersion": api, "kind": "ClusterRole",
        "name": name, "uid": role["metadata"]["uid"], "controller": true}]);
    create(cluster, &ns, &[child]);
    let editor = cluster.token_user();
    cluster.grant(&editor, "edit", &ns);

    for (user, why, code) in [
        (&**cluster, "follows its owner", 0),
        (&editor, "cannot be read", 1),
    ] {
        let report = user
            .earmark(format!("adopt a -n {ns} -o json"))
            .code(code)
            .json();
        assert!(
            message(entry(&report, "ConfigMap/child")).contains(why),
            "{report}"
        );
    }
    cluster.earmark(format!("audit -n {ns} --fix")).ok();
    let id = id_at(cluster, &path("v1", "configmaps", &ns, "child"));
    assert_eq!(id.as_deref(), Some("b"));
}
