use super::*;

fn row(instance: Value, ns: &str, figures: [u64; 5], extended: Value) -> Value {
    let [pods, cpu, memory, storage, balancers] = figures;
    json!({"instance": instance, "namespace": ns, "pods": pods, "cpuMillis": cpu, "memoryBytes": memory,
        "storageBytes": storage, "loadBalancers": balancers, "volumeBytes": 0, "extendedResources": extended})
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
        "instance,namespace,pods,cpuMillis,memoryBytes,storageBytes,loadBalancers,volumeBytes,nvidia.com/gpu\n\
         idle,NS,0,0,0,0,0,0,0\nkeyed,NS,1,250,1536,0,0,0,0\nweb,NS,2,1250,2536,1073741824,1,0,2\n,NS,2,500,3072,0,0,0,0\n"
    );
    let text = cluster.earmark(format!("usage -n {here}")).ok().stdout;
    let total: Vec<_> = text.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(
        total.join(" "),
        "(total) 5 2 6.98Ki 1Gi 1 0 nvidia.com/gpu=2"
    );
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
    web["volumeBytes"] = Value::Null;
    assert_eq!(report["instances"], json!([web]));
    let csv = user.earmark(format!("usage -n {ns} -o csv")).ok();
    csv.stdout_has(&format!("web,{ns},1,1000,0,,,\n"));
    let text = user.earmark(format!("usage -n {ns}")).ok();
    assert_eq!(text.stdout.matches("unknown").count(), 3);
    for kind in ["PersistentVolumeClaim", "Service", "PersistentVolume"] {
        assert!(report["unread"].as_array().unwrap().contains(&json!(kind)));
    }

    let refused = user.earmark("usage -A -o json").code(1);
    assert_eq!(
        refused.stderr_has("with -n").json()["error"]["reason"],
        "forbidden"
    );
}

#[test]
fn a_bill_goes_by_the_namespace_the_workload_and_the_object() {
    let cluster = Cluster::plain();
    let owned = cluster.namespace_with("owned", json!({"team": "search"}));
    let shared = cluster.namespace("shared");
    let team = |object, name| labelled(object, "team", name);
    let create =
        |ns: &str, api, plural, object: Value| cluster.create(&path(api, plural, ns, ""), &object);
    create(
        &owned,
        "v1",
        "persistentvolumeclaims",
        team(claim("forged"), "ads"),
    );
    create(
        &shared,
        "v1",
        "persistentvolumeclaims",
        team(claim("own"), "ads"),
    );
    create(&shared, "v1", "persistentvolumeclaims", claim("nobodys"));
    let mut web = team(workload("Deployment", "web"), "shop");
    web["spec"]["template"] = team(web["spec"]["template"].take(), "ads");
    create(&shared, "apps/v1", "deployments", web);
    eventually("a Pod", || {
        cluster.list(&path("v1", "pods", &shared, "")).pop()
    });
    // Its claim has gone.
    let retained = json!({"metadata": {"name": owned, "labels": {LABEL: "db"}}, "spec": {
        "capacity": {"storage": "5Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/none"},
        "claimRef": {"namespace": owned, "name": "gone", "uid": "1"}}});
    create("", "v1", "persistentvolumes", retained);
    if cluster.minor_version() >= 34 {
        let request =
            json!({"name": "a", "exactly": {"deviceClassName": "gpu.example.com", "count": 2}});
        let gpus =
            json!({"metadata": {"name": "gpus"}, "spec": {"devices": {"requests": [request]}}});
        create(&owned, "resource.k8s.io/v1", "resourceclaims", gpus);
    }

    let bill = |scope: &str| {
        cluster
            .earmark(format!("usage {scope} --by team -o json"))
            .json()
    };
    let figures = |report: &Value| {
        let line = |own: &Value| {
            let gibibytes = |field: &str| own[field].as_u64().unwrap() >> 30;
            json!([
                own["value"],
                own["pods"],
                gibibytes("storageBytes"),
                gibibytes("volumeBytes")
            ])
        };
        Value::from_iter(report["groups"].as_array().unwrap().iter().map(line))
    };
    let report = bill(&format!("-n {owned}"));
    assert_eq!(figures(&report), json!([["search", 0, 1, 5]]));
    assert_eq!(report["instances"][0]["instance"], "db");
    if cluster.minor_version() >= 34 {
        assert_eq!(
            report["groups"][0]["extendedResources"],
            json!({"gpu.example.com": 2})
        );
    }
    let expected = json!([["ads", 0, 1, 0], ["shop", 1, 0, 0], [null, 0, 1, 0]]);
    assert_eq!(figures(&bill(&format!("-n {shared}"))), expected);
    let report = bill("-A");
    for field in ["pods", "cpuMillis", "storageBytes", "volumeBytes"] {
        let groups = report["groups"].as_array().unwrap().iter();
        let sum: u64 = groups.map(|own| own[field].as_u64().unwrap()).sum();
        assert_eq!(report["total"][field], sum, "{field}");
    }
    cluster.earmark("usage --by a=b").code(2).stderr_has("--by");
}
