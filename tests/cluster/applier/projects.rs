//! OpenShift's Project, imitated by a CRD of its name. Deleting a real one deletes its Namespace.

use super::*;

#[test]
fn a_project_stays_while_its_namespace_holds_what_others_made() {
    let cluster = Cluster::plain();
    let (app, other) = (Instance::new(cluster), Instance::new(cluster));
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "project.openshift.io", "scope": "Cluster", "names": {"kind": "Project", "plural": "projects"}, "versions": [version]});
    let name = "projects.project.openshift.io";
    let crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        name,
        json!({"spec": spec}),
    );
    app.create_by_hand(&crd);
    let project = object("project.openshift.io/v1", "Project", &other.ns, json!({}));
    let bundle = [config_map("settings"), project.clone()];
    eventually("the kind", || app.apply(&bundle).run().status.success());
    other.create_by_hand(&config_map("theirs"));

    for command in [app.apply(&bundle[..1]), app.delete()] {
        let report = command.json();
        assert_eq!(entry(&report, &project)["action"], "kept");
        assert_says(&entry(&report, &project)["message"], "theirs");
    }
    cluster.get(&path("project.openshift.io/v1", "projects", "", &other.ns));
    cluster.delete(&app.path(&crd));
}
