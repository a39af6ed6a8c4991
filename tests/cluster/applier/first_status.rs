//! A wait does not take a custom resource for ready before its operator has had time to look.

use super::*;

#[test]
fn an_operator_gets_time_for_its_first_status() {
    let cluster = Cluster::plain();
    let (mut crd, widget) = crd_and_widget();
    for version in crd["spec"]["versions"].as_array_mut().unwrap() {
        version["subresources"] = json!({"status": {}});
        version["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    let (reported, silent) = (Instance::new(cluster), Instance::new(cluster));
    let bundle = [crd, widget.clone()];
    let run = reported.apply(&bundle).arg("--wait").spawn();
    eventually("the widget", || reported.has(&widget));
    let status = reported.command("status").arg("--wait").spawn();
    let unanswered = silent.apply(&bundle[1..]).arg("--wait").spawn();
    eventually("the wait", || unanswered.stderr().contains("waiting for"));

    let failed = json!({"status": {"conditions": [{"type": "Stalled", "status": "True"}]}});
    cluster.patch(&(reported.path(&widget) + "/status"), &failed);
    run.wait().code(1).stderr_has("Stalled");
    status.wait().code(1).stderr_has("Stalled");
    unanswered.wait().ok();
}
