use super::*;

fn row(instance: Value, ns: &str, figures: [u64; 5], extended: Value) -> Value {
    let [pods, cpu, memory, storage, balancers] = figures;
    json!({"instance": instance, "namespace": ns, "pods": pods, "cpuMillis": cpu, "memoryBytes": memory,
        "storageBytes": storage, "loadBalancers": balancers, "extendedResources": extended})
}

#[test]
fn each_instance_has_a_row_and_the_rest_has_one() {
    let cluster = Cluster::plain();
    let [here, there] = ["here", "there"].map(|name| cluster.namespace(name));
    let empty = cluster.earmark(format!("usage -n {here}")).ok();
    assert_eq!(empty.stderr_has("nothing is reserved").stdout, "");

    let create = |ns: &str, plural, id: &str, object| {
        cluster.create(&path("v1", plural, ns, ""), &labelled(object, LABEL, id))
    };
    let small = json!({"cpu": "0.25", "memory": "1.5Ki"});
    let trainer = json!({"cpu": 1, "memory": "1e3", "nvidia.com/gpu": 2});
    let mut balancer = service("public");
    balancer["spec"]["type"] = "LoadBalancer".into();
    create(&here, "pods", "web", pod("one", small.clone()));
    create(&here, "pods", "web", pod("two", trainer));
    create(&here, "persistentvolumeclaims", "web", claim("data"));
    create(&here, "services", "web", balancer);
    create(&here, "services", "web", service("private"));
    create(&here, "configmaps", "idle", config_map("conf"));
    create(&there, "pods", "web", pod("one", small.clone()));
    for (name, state) in [("good", PodState::Succeeded), ("bad", PodState::Failed)] {
        cluster.set_pod(
            &create(&here, "pods", "web", pod(name, small.clone())),
            state,
        );
    }
    create(&here, "pods", "", pod("empty-label", small.clone()));
    cluster.create(&path("v1", "pods", &here, ""), &pod("stray", small.clone()));
    let keyed = apply(cluster, "keyed", &here, &[pod("keyed", small)]);
    keyed.args("--label-key example.com/id").ok();

    let expected = [
        row("idle".into(), &here, [0; 5], json!({})),
        row("keyed".into(), &here, [1, 250, 1536, 0, 0], json!({})),
        row(
            "web".into(),
            &here,
            [2, 1250, 2536, 1 << 30, 1],
            json!({"nvidia.com/gpu": 2}),
        ),
        row(Value::Null, &here, [2, 500, 3072, 0, 0], json!({})),
        row("web".into(), &there, [1, 250, 1536, 0, 0], json!({})),
    ];
    let report = cluster.earmark(format!("usage -n {here} -o json")).json();
    assert_eq!(report, json!({"instances": expected[..4]}));
    let report = cluster.earmark("usage -A -o json").json();
    let rows = report["instances"].as_array().unwrap().iter().cloned();
    let ours = rows.filter(|row| row["namespace"] == here || row["namespace"] == there);
    assert_eq!(ours.collect::<Vec<_>>(), expected);

    let csv = cluster.earmark(format!("usage -n {here} -o csv")).ok();
    assert_eq!(
        csv.stdout.replace(&here, "NS"),
        "instance,namespace,pods,cpuMillis,memoryBytes,storageBytes,loadBalancers,nvidia.com/gpu\n\
         idle,NS,0,0,0,0,0,0\nkeyed,NS,1,250,1536,0,0,0\nweb,NS,2,1250,2536,1073741824,1,2\n,NS,2,500,3072,0,0,0\n"
    );
    let text = cluster.earmark(format!("usage -n {here}")).ok().stdout;
    let total: Vec<_> = text.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(total.join(" "), "(total) 5 2 6.98Ki 1Gi 1 nvidia.com/gpu=2");
}

#[test]
fn the_right_to_list_pods_is_enough_and_what_is_missing_is_named() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("rights");
    apply(
        cluster,
        "web",
        &ns,
        &[pod("one", json!({"cpu": 1})), claim("data")],
    )
    .ok();
    let user = user_who_may(cluster, &ns, &["list"], &["pods"]);

    let output = user.earmark(format!("usage -n {ns} -o json")).ok();
    let report = output.stderr_has("may not list").json();
    let mut web = row("web".into(), &ns, [1, 1000, 0, 0, 0], json!({}));
    web["storageBytes"] = Value::Null;
    web["loadBalancers"] = Value::Null;
    assert_eq!(report["instances"], json!([web]));
    let csv = user.earmark(format!("usage -n {ns} -o csv")).ok();
    csv.stdout_has(&format!("web,{ns},1,1000,0,,\n"));
    let text = user.earmark(format!("usage -n {ns}")).ok();
    assert_eq!(text.stdout.matches("unknown").count(), 2);
    assert_eq!(
        report["unread"],
        json!(["PersistentVolumeClaim", "Service"])
    );

    let refused = user.earmark("usage -A -o json").code(1);
    assert_eq!(
        refused.stderr_has("with -n").json()["error"]["reason"],
        "forbidden"
    );
}
