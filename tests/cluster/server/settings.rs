//! Each setting, given in each way, to the server and to the applier.

use super::*;

const KEY: &str = "example.com/id";

/// Each setting's flag, variable and value. Its effect is in [`Probes`].
const SETTINGS: [(&str, &str, &str); 5] = [
    ("--label-key", "EARMARK_LABEL_KEY", KEY),
    (
        "--exempt-namespaces",
        "EARMARK_EXEMPT_NAMESPACES",
        "vault,other",
    ),
    (
        "--ignored-kinds",
        "EARMARK_IGNORED_KINDS",
        "Secret,Thing.example.com",
    ),
    (
        "--template-paths",
        "EARMARK_TEMPLATE_PATHS",
        "Deployment.apps=;Thing.paths.example.com=spec.pods[*].meta",
    ),
    (
        "--control-plane-identities",
        "EARMARK_CONTROL_PLANE_IDENTITIES",
        "robots",
    ),
];

const FILE: &str = "
labelKey: example.com/id
exemptNamespaces: [vault, other]
ignoredKinds: [Secret, Thing.example.com]
templatePaths:
  Deployment.apps: []
  Thing.paths.example.com: ['spec.pods[*].meta']
controlPlaneIdentities: [robots]
";

type Way = Box<dyn Fn(Cmd) -> Cmd>;

fn ways(cluster: &Cluster) -> [Way; 3] {
    let file = cluster.file("settings.yaml", FILE);
    [
        Box::new(|command| {
            SETTINGS.iter().fold(command, |command, &(flag, _, value)| {
                command.args([flag, value])
            })
        }),
        Box::new(|command| {
            SETTINGS.iter().fold(command, |command, (_, name, value)| {
                command.env(name, value)
            })
        }),
        Box::new(move |command| command.arg("--config").arg(&file)),
    ]
}

/// Objects that show the settings' effects.
struct Probes([Value; 4]);

impl Probes {
    fn new() -> Self {
        let pod = json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        let object = |api_version, kind| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}});
        let (mut deployment, mut thing) = (
            object("apps/v1", "Deployment"),
            object("paths.example.com/v1", "Thing"),
        );
        deployment["spec"] =
            json!({"replicas": 0, "selector": {"matchLabels": {"app": "a"}}, "template": pod});
        thing["spec"] = json!({"pods": [{"meta": {"labels": {"app": "a"}}}]});
        Self([config_map("a"), object("v1", "Secret"), deployment, thing])
    }

    #[track_caller]
    fn check(&self) {
        let [config_map, secret, deployment, thing] = &self.0;
        assert_eq!(config_map["metadata"]["labels"], json!({KEY: "a"}));
        assert_eq!(secret["metadata"]["labels"], Value::Null);
        assert_eq!(deployment["metadata"]["labels"][KEY], "a");
        assert_eq!(
            deployment["spec"]["template"]["metadata"]["labels"],
            json!({"app": "a"})
        );
        assert_eq!(thing["spec"]["pods"][0]["meta"]["labels"][KEY], "a");
    }
}

fn check_server(client: &Https, server: &Server) {
    let reviewed = |review: Value| {
        patched(
            &review,
            &client
                .post(&server.url("/mutate"), review.to_string())
                .unwrap(),
        )
    };
    Probes(Probes::new().0.map(|object| reviewed(review_of(object)))).check();

    let mut exempt = review_of(config_map("a"));
    exempt["request"]["namespace"] = json!("vault");
    assert_eq!(reviewed(exempt), config_map("a"));
    let mut by_robot = review_of(config_map("a"));
    by_robot["request"]["userInfo"]["groups"] = json!(["robots"]);
    assert_eq!(reviewed(by_robot), config_map("a"));
}

/// The applier tags in exempt namespaces too, and is no control plane.
fn check_applier(cluster: &Cluster, given: impl Fn(Cmd) -> Cmd) {
    let (namespace, probes) = (cluster.namespace("settings"), Probes::new().0);
    let bundle = json!({"apiVersion": "v1", "kind": "List", "items": probes});
    given(cluster.earmark(format!("apply a -n {namespace} -f -")))
        .stdin(bundle.to_string())
        .ok();
    let stored = probes.map(|object| {
        let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
        cluster.get(&path(
            object["apiVersion"].as_str().unwrap(),
            &plural,
            &namespace,
            "a",
        ))
    });
    Probes(stored).check();
}

#[test]
fn flags_variables_and_a_file_reach_the_server_and_the_applier() {
    let cluster = Cluster::plain();
    define_things(cluster, "paths.example.com");
    let certs = new_certs(cluster);
    for given in ways(cluster) {
        let server = Server::start(given(serve_files(cluster, &certs)), free_address());
        check_server(&client_of(&certs), &server);
        check_applier(cluster, given);
    }
}

#[test]
fn what_install_stores_reaches_a_running_server_and_every_users_applier() {
    let cluster = Cluster::start();
    define_things(&cluster, "paths.example.com");
    let stored = || {
        cluster.get(&path(
            "v1",
            "configmaps",
            "earmark-system",
            "earmark-settings",
        ))["data"]
            .take()
    };
    cluster.install("");
    let server = cluster.serve("");
    let mut results = Vec::new();
    for given in ways(&cluster) {
        cluster.install([
            "--force",
            "--label-key",
            LABEL,
            "--exempt-namespaces=",
            "--ignored-kinds=",
            "--control-plane-identities=",
        ]);
        given(cluster.earmark("install --force")).ok();
        let mut result = stored();
        // It depends on how far the server had followed.
        result["replaceLabelKey"].take();
        results.push(result);
    }
    assert!(
        results.iter().all(|result| *result == results[0]),
        "{results:?}"
    );

    let client = Https::trusting(&cluster.webhook_ca());
    let review = review_of(config_map("a"));
    eventually("the server to follow", || {
        let answer = client
            .post(&server.url("/mutate"), review.to_string())
            .unwrap();
        patched(&review, &answer)["metadata"]["labels"][KEY] == "a"
    });
    check_server(&client, &server);

    // Without the webhook, so that the labels are the applier's own.
    cluster.delete(REGISTRATION);
    drop(server);
    let user = cluster.token_user();
    cluster.grant(&user, "cluster-admin", "");
    check_applier(&cluster, |apply| apply.env("KUBECONFIG", &user.kubeconfig));
    let stranger = cluster.token_user();
    stranger
        .kubectl("get configmap earmark-settings -n earmark-system -o yaml")
        .ok()
        .stdout_has(KEY);
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("settings.yaml");
    fs::write(&file, "labelKey: from-file").unwrap();
    let print =
        || earmark("install --print --url https://127.0.0.1:1").env("EARMARK_CONFIG", &file);
    print().ok().stdout_has("from-file");
    let print = || print().env("EARMARK_LABEL_KEY", "from-variable");
    print().ok().stdout_has("from-variable");
    print()
        .args("--label-key from-flag")
        .ok()
        .stdout_has("from-flag");

    fs::write(&file, "labelKeys: a").unwrap();
    print()
        .code(2)
        .stderr_has("settings.yaml")
        .stderr_has("labelKeys");
}
