//! What Helm is given, and what the templates see.

use std::fs;
use std::sync::{Mutex, mpsc};

use super::*;

#[test]
fn a_chart_sees_the_cluster_so_its_password_survives() {
    let cluster = Cluster::plain();
    for helm in HELMS {
        let shop = Shop::new(cluster, helm);
        shop.with_chart("diff", "").code(1);
        let flags = "--labels team=a --annotations note=b";
        assert_eq!(hooks(&shop.apply(flags).json()), ["pre-install"]);
        let (password, settings) = (shop.password(), shop.settings());
        assert_eq!(
            settings["kubernetes"],
            cluster.get("/version")["gitVersion"]
        );
        assert_eq!(settings["removedApi"], "false");
        assert_eq!(settings["release"], "app");
        let metadata = &cluster.get(&shop.path("services", "web"))["metadata"];
        assert_eq!(metadata["labels"]["team"], "a");
        assert_eq!(metadata["annotations"]["note"], "b");

        shop.with_chart("diff", flags).ok();
        let report = shop.apply("--set showUpgrade=true").json();
        assert_eq!(hooks(&report), ["pre-upgrade"]);
        assert_eq!(shop.settings()["isUpgrade"], "true");
        assert_eq!(shop.password(), password);
        let history = shop.earmark("history", "-o json").json();
        assert_eq!(history["revisions"][0]["chart"], "shop-1.2.3");
        assert!(!shop.is_listed_by_helm());
    }
}

#[test]
fn values_mean_what_they_do_to_helm_and_stay_out_of_the_record() {
    let cluster = Cluster::plain();
    let (ours, helms) = (Shop::new(cluster, "helm"), Shop::new(cluster, "helm"));
    let first = cluster.file(
        "a b.yaml",
        "extra: {a: 1, b: 1, c: 1}\nunused: hidden-value\n",
    );
    let text = cluster.file("text", "two\nlines\n");
    let flags = [
        &format!("--values={}", first.display()),
        "--values=-",
        "--set=extra.c=3,extra.d=$(id) `id`; --debug",
        "--set-string=extra.e=007",
        &format!("--set-file=extra.f={}", text.display()),
        "--set-literal=extra.i=a,b={c}",
        r#"--set-json=extra.g=[1,{"h":null}]"#,
    ];
    let (stdin, temporary) = ("extra: {b: 2}\n", cluster.folder());
    helms.helm_upgrade(flags).stdin(stdin).ok();
    let apply = ours.apply(flags).args("--release shop");
    apply.stdin(stdin).env("TMPDIR", &temporary).ok();
    assert_eq!(ours.settings(), helms.settings());
    assert!(
        ours.settings()["extra"]
            .as_str()
            .unwrap()
            .contains(r#""b":2"#)
    );
    assert_eq!(fs::read_dir(temporary).unwrap().count(), 0);

    use base64::Engine;
    let records = ours.path("configmaps", "") + "?labelSelector=earmark.dev/record-of";
    let head = cluster.list(&records).remove(0);
    let piece = head["binaryData"]["record.json.gz"].as_str().unwrap();
    let piece = base64::prelude::BASE64_STANDARD.decode(piece).unwrap();
    let record = std::io::read_to_string(flate2::read::GzDecoder::new(&*piece)).unwrap();
    assert!(record.contains(r#""release":"shop""#), "{record}");
    assert!(!record.contains("hidden-value") && !record.contains("$(id)"));

    ours.apply("").ok();
    assert_eq!(ours.settings()["release"], "shop", "the name is remembered");
}

#[test]
fn an_archive_and_a_repository_serve_as_well_as_a_folder() {
    let cluster = Cluster::plain();
    let (shop, folder) = (Shop::new(cluster, "helm"), cluster.folder());
    for version in ["1.0.0", "2.0.0"] {
        let package = cluster.helm(["package", "--version", version, "-d"]);
        package.arg(&folder).arg(&shop.chart).ok();
    }
    cluster.helm("repo index").arg(&folder).ok();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let served = folder.clone();
    std::thread::spawn(move || {
        use std::io::{BufRead, BufReader, Write};
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let name = head[0].split([' ', '/']).nth(2).unwrap();
            let body = fs::read(served.join(name)).unwrap();
            let head = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n";
            stream
                .write_all(&[head.as_bytes(), &body].concat())
                .unwrap();
        }
    });
    let archive = folder.join("shop-2.0.0.tgz");
    shop.earmark("apply", "--chart").arg(archive).ok();
    let flags = format!("--chart shop --repo {url} --version 1.0.0 --set greeting=hi");
    shop.earmark("apply", flags).ok();
    let history = shop.earmark("history", "-o json").json();
    assert_eq!(history["revisions"][0]["chart"], "shop-2.0.0");
    assert_eq!(history["revisions"][1]["chart"], "shop-1.0.0");
}

#[test]
fn helm_has_earmarks_cluster_and_identity() {
    let cluster = Cluster::plain();
    let (shop, viewer) = (Shop::new(cluster, "helm"), cluster.token_user());
    cluster.grant(&viewer, "view", &shop.ns);
    let refused = shop.apply(["--as", &viewer.name]).code(2);
    refused.stderr_has("helm failed").stderr_has(&viewer.name);

    let apply = shop
        .apply("--context test")
        .arg("--kubeconfig")
        .arg(&cluster.kubeconfig);
    let apply = apply
        .env("KUBECONFIG", "/dev/null")
        .env("HELM_DRIVER", "sql");
    apply
        .env("HELM_NAMESPACE", &shop.ns)
        .env("HELM_KUBECONTEXT", "test")
        .ok();
    shop.with_chart("diff", "").ok();

    for (name, value) in [
        ("HELM_NAMESPACE", "other"),
        ("HELM_KUBECONTEXT", "other"),
        ("HELM_KUBEAPISERVER", "https://127.0.0.1:1"),
        ("HELM_KUBEASUSER", "other"),
        ("HELM_KUBEASGROUPS", "other"),
        ("HELM_KUBETOKEN", "hunter2"),
    ] {
        for command in [
            shop.apply("--set greeting=astray"),
            shop.earmark("delete", "--yes"),
        ] {
            let refused = shop.untouched_by(command.env(name, value)).code(2);
            assert!(!refused.stderr_has(name).stderr.contains("hunter2"));
        }
    }
}

#[test]
fn a_render_that_another_run_has_overtaken_is_made_again() {
    let cluster = Cluster::plain();
    let shop = Shop::new(cluster, "helm");
    let ((reach, reached), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
    let resumed = Mutex::new(resumed);
    let relay = HttpRelay::start(cluster, move |request| {
        if request.path.contains("/leases") {
            let _ = reach.send(());
            let _ = resumed.lock().unwrap().recv();
        }
        Action::Pass
    });
    let late = Shop {
        user: &relay,
        ..shop.clone()
    };
    let late = late.apply("--set greeting=late").spawn();
    eventually("the request for the lock", || reached.try_recv());
    shop.apply("").ok();
    let password = shop.password();
    drop(resume);
    assert_eq!(hooks(&late.wait().ok().json()), ["pre-upgrade"]);
    assert_eq!(shop.password(), password);
}

#[test]
fn bad_input_exits_2_with_the_cause() {
    let cluster = Cluster::plain();
    let shop = Shop::new(cluster, "helm");
    let nothing = cluster.folder();
    for (command, expected) in [
        (shop.apply("--set image="), "name an image"),
        (shop.apply("--values absent.yaml"), "absent.yaml"),
        (shop.apply("--release Shop"), "not a valid release name"),
        (shop.apply("-f -"), "cannot be used with"),
        (shop.apply("").env("PATH", &nothing), "helm.sh/docs"),
        (shop.earmark("apply", "--chart=--help"), "helm failed"),
        (shop.earmark("apply", "-f - --set a=1"), "need --chart"),
        (shop.earmark("diff", "--values a.yaml"), "need --chart"),
        (shop.earmark("diff", "--from-helm shop"), "--chart"),
        (shop.earmark("apply", "-k ."), "kubectl or kustomize"),
        (
            cluster.earmark("apply My_App --chart").arg(&shop.chart),
            "--release",
        ),
    ] {
        shop.untouched_by(command).code(2).stderr_has(expected);
    }
}

#[test]
fn a_kustomization_is_rendered_by_kubectl() {
    let cluster = Cluster::plain();
    let shop = Shop::new(cluster, "helm");
    let text = "configMapGenerator: [{name: settings, literals: [a=1], options: {disableNameSuffixHash: true}}]";
    let file = cluster.file("kustomization.yaml", text);
    let run = |verb| {
        let command = cluster.earmark([verb, "app", "-n", &shop.ns, "--labels", "team=a", "-k"]);
        command.arg(file.parent().unwrap())
    };
    run("diff").code(1);
    run("apply").ok();
    run("diff").ok();
    let stored = cluster.get(&shop.path("configmaps", "settings"));
    assert_eq!(stored["data"]["a"], "1");
    assert_eq!(stored["metadata"]["labels"]["team"], "a");
    fs::write(&file, "resources: [absent.yaml]").unwrap();
    run("apply").code(2).stderr_has("absent.yaml");
}
