//! Upgrading in place what release c0050e7 stored.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

use super::*;

const KEY: &str = "example.com/instance";

/// The Secret's data as that release's server wrote it a week ago, and the CA in it.
fn certificates() -> (Value, String) {
    let issued = OffsetDateTime::now_utc() - Duration::days(7);
    let params = |name: &str, hosts: &[String], days| {
        let mut params = CertificateParams::new(hosts).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_before = issued - Duration::hours(1);
        params.not_after = issued + Duration::days(days);
        params
    };
    let mut ca = params("earmark CA 0badcafe", &[], 1825);
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let mut serving = params("earmark", &["earmark.earmark-system.svc".into()], 90);
    serving.is_ca = IsCa::ExplicitNoCa;
    serving.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate().unwrap();
    let data = json!({
        "ca.crt": BASE64_STANDARD.encode(ca.pem()),
        "ca.key": BASE64_STANDARD.encode(ca.key().serialize_pem()),
        "tls.crt": BASE64_STANDARD.encode(serving.signed_by(&key, &ca).unwrap().pem()),
        "tls.key": BASE64_STANDARD.encode(key.serialize_pem()),
    });
    (data, ca.pem())
}

/// Stores the sample under the field managers that the release used.
fn store_the_sample(cluster: &Cluster) -> (Value, String) {
    let sample = cases().join("release-c0050e7");
    cluster
        .kubectl("apply --server-side --field-manager earmark-install -f")
        .arg(sample.join("installed.yaml"))
        .ok();
    let (data, ca) = certificates();
    let metadata = json!({"name": "earmark-tls", "labels": {"app.kubernetes.io/name": "earmark"}});
    let by_server = "?fieldManager=earmark-server";
    cluster.create(
        &(path("v1", "secrets", SYSTEM, "") + by_server),
        &json!({"metadata": metadata, "data": data}),
    );
    let entries = fs::read_to_string(sample.join("entries.json")).unwrap();
    let mut entries: Value = serde_json::from_str(&entries).unwrap();
    for entry in entries["webhooks"].as_array_mut().unwrap() {
        entry["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(&ca).into();
    }
    cluster.patch(&format!("{REGISTRATION}{by_server}"), &entries);
    (data, ca)
}

#[test]
fn the_ca_the_settings_and_the_bindings_stay() {
    let cluster = Cluster::start();
    let bind = |prefix| cluster.namespace_with(prefix, json!({"earmark.dev/bind": "shop-1"}));
    let shop = bind("shop");
    let (certificates, ca) = store_the_sample(&cluster);
    let settings = stored_settings(&cluster)["settings.json"].take();
    let _kubelet = cluster.kubelet(SYSTEM, PodState::Ready);

    // What `bind cluster --auto` left in release 8ec0f97.
    cluster.patch(
        SETTINGS,
        &json!({"metadata": {"labels": {"earmark.dev/auto": "true"}}}),
    );
    for object in [
        "clusterrole earmark-cluster-auto --verb patch --resource validatingadmissionpolicybindings",
        "clusterrolebinding earmark-cluster-auto --clusterrole earmark-cluster-auto --serviceaccount earmark-system:earmark",
    ] {
        cluster.kubectl("create").args(object).ok();
    }

    let upgrade = "install --image example.test/earmark:new --port 10250 --explicit-rules";
    let upgrading = cluster.earmark(upgrade).spawn();
    eventually("the objects to be applied", || {
        upgrading.stderr().contains("Waiting")
    });
    let _pod = run_pod(&cluster, |serve| serve);
    upgrading.wait().ok().stderr_has("earmark is ready");

    assert_eq!(cluster.webhook_ca(), ca);
    assert_eq!(cluster.get(SECRET)["data"], certificates);
    // To the letter, since that release refuses a key that it does not know.
    assert_eq!(stored_settings(&cluster)["settings.json"], settings);
    let pod = cluster.get(DEPLOYMENT)["spec"]["template"]["spec"].take();
    assert!(!pod.to_string().contains("65532"), "{pod}");
    let created = cluster.create(&path("v1", "configmaps", &shop, ""), &config_map("a"));
    assert_eq!(created["metadata"]["labels"], json!({KEY: "shop-1"}));
    assert!(is_in_auto_mode(&cluster));
    let roles = cluster
        .kubectl("get clusterroles,clusterrolebindings -o name")
        .ok();
    assert!(
        !roles.stdout.contains("cluster-auto") && !roles.stdout.contains("repairer"),
        "{roles}"
    );
    cluster
        .earmark("doctor")
        .ok()
        .stdout_has("earmark bind cluster --auto");
}

/// That release kept no copy of the settings.
#[test]
fn its_label_key_outlives_its_config_map() {
    let cluster = Cluster::start();
    store_the_sample(&cluster);
    cluster.delete(SETTINGS);
    cluster
        .earmark("install --label-key example.com/other")
        .code(2)
        .stderr_has(KEY);
    cluster
        .earmark("install --timeout 0")
        .ok()
        .stderr_has("Give the other settings again");
    assert_eq!(settings_file(&cluster), json!({"labelKey": KEY}));
}
