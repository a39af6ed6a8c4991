//! Where a chart comes from, and what edits it on the way.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn a_chart_from_a_registry_is_pulled_once_and_its_digest_is_kept() {
    let cluster = Cluster::plain();
    let (address, folder) = (free_address(), cluster.folder());
    let config = json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": address.to_string()}});
    let config = cluster.file("registry.yaml", config.to_string());
    let registry = Cmd::new(tool("docker-registry"))
        .arg("serve")
        .arg(config)
        .spawn();
    eventually("the registry", || std::net::TcpStream::connect(address));
    let repository = format!("oci://{address}/charts");
    let mut digests = Vec::new();
    for version in ["1.0.0", "2.0.0-rc.1"] {
        cluster
            .helm(["package", "--version", version, "-d"])
            .arg(&folder)
            .arg(chart("shop"))
            .ok();
        let push = cluster
            .helm("push --plain-http")
            .arg(folder.join(format!("shop-{version}.tgz")));
        let pushed = push.arg(&repository).ok().to_string();
        digests.push(
            pushed
                .lines()
                .find_map(|line| line.strip_prefix("Digest: "))
                .unwrap()
                .to_owned(),
        );
    }
    let pulls = || {
        registry
            .stdout()
            .lines()
            .filter(|line| line.contains("GET /v2/charts/shop/blobs/"))
            .count()
    };
    for helm in HELMS {
        let shop = Shop {
            chart: format!("{repository}/shop").into(),
            ..Shop::new(cluster, helm)
        };
        let before = pulls();
        shop.helm("pull --plain-http")
            .arg("-d")
            .arg(cluster.folder())
            .arg(&shop.chart)
            .ok();
        let one_pull = pulls() - before;
        let output = shop.apply("--plain-http").ok();
        assert!(!output.stderr.contains("warning"), "{output}");
        assert!(one_pull > 0 && pulls() == before + 2 * one_pull);
        shop.apply("--plain-http --devel").ok();
        let history = shop.earmark("history", "-o json").json();
        assert_eq!(history["revisions"][1]["chart"], "shop-2.0.0-rc.1");
        assert_eq!(
            [0, 1].map(|at| history["revisions"][at]["chartDigest"].as_str().unwrap()),
            digests[..]
        );
        shop.apply("--plain-http --verify")
            .code(2)
            .stderr_has("helm failed");
    }
}

#[test]
fn a_post_renderer_edits_what_is_applied() {
    let cluster = Cluster::plain();
    let plugins = cluster.folder();
    let script = plugins.join("edit/edit");
    std::fs::create_dir(plugins.join("edit")).unwrap();
    std::fs::write(&script, "#!/bin/sh\nexec /bin/sed \"s/hello/$1/\"\n").unwrap();
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    let plugin = json!({
        "apiVersion": "v1", "type": "postrenderer/v1", "name": "edit", "version": "1.0.0", "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": "${HELM_PLUGIN_DIR}/edit"}]},
    });
    std::fs::write(plugins.join("edit/plugin.yaml"), plugin.to_string()).unwrap();
    for (helm, renderer, plugins) in [
        ("helm", "edit", plugins.clone()),
        ("helm3", script.to_str().unwrap(), cluster.folder()),
    ] {
        let (ours, helms) = (Shop::new(cluster, helm), Shop::new(cluster, helm));
        for word in ["installed", "upgraded"] {
            let flags = ["--post-renderer", renderer, "--post-renderer-args", word];
            helms.helm_upgrade(flags).env("HELM_PLUGINS", &plugins).ok();
            ours.apply(flags)
                .args("--release shop")
                .env("HELM_PLUGINS", &plugins)
                .ok();
            assert_eq!(ours.settings()["greeting"], word);
            assert_eq!(ours.settings(), helms.settings());
        }
    }
}

#[test]
fn dependencies_are_fetched_and_a_schema_is_skipped_on_request() {
    let cluster = Cluster::plain();
    for helm in HELMS {
        let metadata = format!(
            "apiVersion: v2\nname: outer\nversion: 1.0.0\ndependencies: [{{name: shop, version: 1.2.3, repository: 'file://{}'}}]\n",
            chart("shop").display()
        );
        let shop = Shop::of(
            cluster,
            helm,
            &[
                ("Chart.yaml", &metadata),
                ("values.schema.json", r#"{"required": ["absent"]}"#),
            ],
        );
        shop.apply("--skip-schema-validation")
            .code(2)
            .stderr_has("missing in charts/");
        shop.apply("--dependency-update")
            .code(2)
            .stderr_has("absent");
        std::fs::remove_dir_all(shop.chart.join("charts")).unwrap();
        shop.apply("--dependency-update --skip-schema-validation")
            .ok();
        assert_eq!(shop.settings()["greeting"], "hello");
    }
}
