//! One ID with records in two namespaces is two instances.

use super::scenes::*;
use super::*;

fn two_of_one_id() -> [Instance<'static>; 2] {
    let cluster = Cluster::plain();
    let id = unique("web");
    ["prod", "staging"].map(|prefix| {
        let app = Instance {
            user: cluster,
            id: id.clone(),
            ns: cluster.namespace(prefix),
        };
        app.apply(&[config_map("settings")]).ok();
        app
    })
}

/// An object that has the ID's label and that no record lists.
fn stray(app: &Instance, object: Value) -> Value {
    app.create_by_hand(&objects::labelled(object, LABEL, &app.id))
}

#[test]
fn labelled_keeps_and_names_what_may_be_the_others() {
    let [prod, staging] = two_of_one_id();
    let ambiguous = [
        cluster_role(),
        namespace(&unique("shared")),
        crd_and_widget().0,
    ]
    .map(|object| stray(&prod, object));
    let (theirs, ours) = (
        stray(&prod, service("theirs")),
        stray(&staging, service("ours")),
    );

    let report = staging.delete().args("--labelled --crds").json();
    for object in &ambiguous {
        assert_kept(&report, object);
        assert!(prod.is_intact(object), "{object}");
    }
    assert_says(&entry(&report, &ambiguous[0])["message"], &prod.ns);
    assert!(!staging.has(&ours) && !staging.has(&config_map("settings")));
    assert!(prod.has(&theirs) && prod.has(&config_map("settings")));

    // One record is left, so the doubt is gone.
    assert_all(&prod.delete().args("--labelled --crds").json(), "deleted");
    assert!(ambiguous.iter().all(|object| !prod.has(object)));
}

#[test]
fn labelled_keeps_what_lies_in_the_others_namespace() {
    let [prod, staging] = two_of_one_id();
    staging
        .apply(&[in_namespace(&config_map("visitor"), &prod.ns)])
        .ok();
    let theirs = stray(&prod, service("theirs"));
    assert_kept(&staging.delete().arg("--labelled").json(), &theirs);
    assert!(prod.has(&theirs) && !prod.has(&config_map("visitor")));
}

#[test]
fn a_delete_in_the_wrong_namespace_says_where_the_instance_is() {
    let [prod, staging] = two_of_one_id();
    let role = stray(&prod, cluster_role());
    for ns in [Cluster::plain().namespace("wrong"), unique("absent")] {
        let lost = Instance { ns, ..prod.clone() };
        for flags in ["", "--labelled", "--dry-run"] {
            let output = lost.delete().args(flags).code(1);
            output.stderr_has(&prod.ns).stderr_has(&staging.ns);
            assert!(
                prod.has(&role) && prod.has(&config_map("settings")),
                "{output}"
            );
        }
    }
}
