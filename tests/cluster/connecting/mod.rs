//! Wherever kubectl gets in, earmark does, and as the same user.

mod desk;
mod http2;
mod leaks;
mod stage;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use desk::Desk;
use stage::{ARN, Proxy, SELF_SIGNED, STAGE};

use crate::support::{objects::*, *};

const EXEC_API: &str = "client.authentication.k8s.io/v1";
/// Needs no rights, and names the user.
const WHO_AM_I: &str = "exec web --print-role -o json";

#[test]
#[rustfmt::skip]
fn files_are_found_and_merged_as_kubectl_does() {
    let desk = Desk::new();
    let (me, other) = (Some(&*desk.user.name), STAGE.cluster.token_user());
    let good = desk.config(json!({}), desk.token());
    for name in ["config", ".kube/config"] {
        desk.write(name, &good);
    }
    desk.write("empty", "");
    desk.write("blank", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nclusters: null\npreferences: {}\n");
    desk.write("lost", "current-context: gone\n");
    desk.write("broken", "clusters: [\n");
    desk.write("unused", "contexts: [{name: half, context: {namespace: a}}]\nusers: [{name: x, user: {exec: {interactiveMode: ''}}}]\n");
    desk.write("twice", "current-context: gone\ncurrent-context: main\n");
    desk.write("sub/users", "users: [{name: u, user: {tokenFile: token}}]\n");
    desk.write("sub/token", other.token().unwrap());
    for (list, expected) in [
        ("", me), ("absent:config", me), ("config:absent", me), (":config::config", me), ("empty:config", me),
        ("blank:config", me), ("unused:config", me), ("twice:config", me), ("config:lost", me), ("config:sub/users", me),
        ("sub/users:config", Some(&*other.name)), ("broken:config", None), ("sub:config", None), ("lost:config", None),
    ] {
        desk.check(list, &[("KUBECONFIG", list)], expected);
    }
    desk.earmark(WHO_AM_I).args(["--context", ""]).ok();
    desk.earmark(WHO_AM_I).args("--kubeconfig absent").code(2).stderr_has("cannot read absent");
    desk.earmark(WHO_AM_I).env("KUBECONFIG", "absent").code(2).stderr_has("there is none in \"absent\"");
}

#[test]
#[rustfmt::skip]
fn credentials_and_trust_are_kubectls() {
    let desk = Desk::new();
    let (me, token) = (Some(&*desk.user.name), desk.user.token().unwrap());
    let (certificate, key) = STAGE.version_1("old-timer");
    let encode = |text: &str| BASE64_STANDARD.encode(text);
    let wrapped = encode(&STAGE.cluster.ca).as_bytes().chunks(76).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\n");
    desk.write("v1.crt", &certificate);
    desk.write("v1.key", format!("-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n{key}"));
    desk.write("other.key", STAGE.version_1("other").1);
    desk.write("own.crt", STAGE.ca.pem());
    desk.write("token", format!("{token}\n"));
    desk.write("empty", "\n");
    let failing = desk.plugin("exit 1", json!({}), "Never")["exec"].take();
    let usual = || json!({});
    for (cluster, user, expected) in [
        (usual(), json!({"client-certificate": "v1.crt", "client-key": "v1.key"}), Some("old-timer")),
        (usual(), json!({"client-certificate-data": encode(&certificate), "client-key-data": encode(&key), "token": ""}), Some("old-timer")),
        (usual(), json!({"client-certificate": "v1.crt", "client-key": "v1.key", "exec": failing}), Some("old-timer")),
        (usual(), json!({"client-certificate": "v1.crt", "client-key": "other.key"}), None),
        (usual(), json!({"tokenFile": "token"}), me),
        (usual(), json!({"tokenFile": "token", "token": "stale"}), me),
        (usual(), json!({"tokenFile": "absent", "token": token}), me),
        (usual(), json!({"tokenFile": "empty", "token": token}), me),
        (usual(), json!({"tokenFile": "absent"}), None),
        (usual(), json!({"token": token, "exec": failing}), me),
        (usual(), json!({"token": token, "tokenFile": "", "client-certificate": "", "client-key-data": "", "as": ""}), me),
        (usual(), json!({"token": "line\nbreak"}), None),
        (json!({"server": format!("{}/", desk.user.url), "proxy-url": "", "tls-server-name": "", "certificate-authority-data": ""}), desk.token(), me),
        (json!({"certificate-authority": null, "certificate-authority-data": wrapped}), desk.token(), me),
        (json!({"certificate-authority": null, "insecure-skip-tls-verify": true}), desk.token(), me),
        (json!({"certificate-authority": "own.crt", "tls-server-name": SELF_SIGNED}), desk.token(), me),
        (json!({"certificate-authority": "own.crt"}), desk.token(), None),
        (json!({"tls-server-name": "wrong.test"}), desk.token(), None),
    ] {
        let case = format!("{cluster} {user}");
        desk.write("config", desk.config(cluster, user));
        desk.check(&case, &[], expected);
    }
}

/// 0.0.0.0 is not loopback to Go, and yet leads to this machine's listener.
#[test]
#[rustfmt::skip]
fn a_proxy_is_used_when_kubectl_uses_it() {
    let desk = Desk::new();
    let proxy = Proxy::start(STAGE.cluster.api_address());
    let (address, port) = (proxy.address.to_string(), STAGE.cluster.api_address().port());
    let at = |host: &str| json!({"server": format!("https://{host}:{port}"), "tls-server-name": "127.0.0.1"});
    let url = &*format!("http://{address}");
    let (with_login, socks) = (format!("http://me:p%40ss@{address}"), format!("socks5://me:p%40ss@{address}"));
    let (with_port, basic) = (format!("0.0.0.0:{port}"), BASE64_STANDARD.encode("me:p@ss"));
    for (cluster, variables, login) in [
        (at("127.0.0.1"), [("HTTPS_PROXY", url), ("NO_PROXY", "")], None),
        (at("localhost"), [("https_proxy", url), ("NO_PROXY", "")], None),
        (at("0.0.0.0"), [("HTTPS_PROXY", url), ("NO_PROXY", "")], Some("")),
        (at("0.0.0.0"), [("https_proxy", &address), ("NO_PROXY", "192.0.2.0/24,0.0.0.0:1")], Some("")),
        (at("0.0.0.0"), [("HTTP_PROXY", url), ("NO_PROXY", "")], None),
        (at("0.0.0.0"), [("HTTPS_PROXY", url), ("NO_PROXY", ".corp.test, ,<local>,0.0.0.0/8,")], None),
        (at("0.0.0.0"), [("HTTPS_PROXY", url), ("no_proxy", &with_port)], None),
        (at("0.0.0.0"), [("HTTPS_PROXY", url), ("NO_PROXY", "corp.test,*")], None),
        (at("0.0.0.0"), [("HTTPS_PROXY", &with_login), ("NO_PROXY", "")], Some(&*basic)),
        (at("0.0.0.0"), [("HTTPS_PROXY", &socks), ("NO_PROXY", "")], Some("me:p@ss")),
        (json!({"proxy-url": url}), [("HTTPS_PROXY", ""), ("NO_PROXY", "*")], Some("")),
    ] {
        let case = format!("{cluster} {variables:?}");
        desk.write("config", desk.config(cluster, desk.token()));
        let mut by_kubectl = None;
        let (names, story) = desk.both(&variables, || by_kubectl = proxy.take().logins.pop());
        assert!(names.iter().all(|name| name.as_ref() == Some(&desk.user.name)), "{case}\n{story}");
        assert_eq!([by_kubectl.as_deref(), proxy.take().logins.pop().as_deref()], [login; 2], "{case}");
    }
}

#[test]
fn a_plugin_runs_once_and_leaves_stdin_alone() {
    let desk = Desk::new();
    let (certificate, key) = STAGE.version_1("certified");
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(55);
    let token = desk.user.token();
    for (status, name) in [
        (
            json!({"token": token, "expirationTimestamp": soon}),
            &*desk.user.name,
        ),
        (
            json!({"clientCertificateData": certificate, "clientKeyData": key}),
            "certified",
        ),
        (desk.token(), &*desk.user.name),
    ] {
        desk.write(
            "status",
            json!({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status}),
        );
        let script = "cat >/dev/null; printf %s \"$KUBERNETES_EXEC_INFO\" >info; echo 'sign in here' >&2; exec cat status";
        desk.write(
            "config",
            desk.config(json!({}), desk.plugin(script, json!({}), "IfAvailable")),
        );
        let info = || {
            serde_json::from_slice::<Value>(&fs::read(desk.folder.join("info")).unwrap()).unwrap()["spec"].take()
        };
        let mut by_kubectl = Value::Null;
        let (names, story) = desk.both(&[], || (by_kubectl, _) = (info(), desk.take_runs()));
        assert_eq!(
            names.each_ref().map(Option::as_deref),
            [Some(name); 2],
            "{story}"
        );
        by_kubectl["cluster"]
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        assert_eq!((info(), desk.take_runs()), (by_kubectl, 1));
    }
    // `exec --as` opens two clients.
    let admin = json!({"token": STAGE.cluster.token()});
    desk.write(
        "config",
        desk.config(
            json!({}),
            desk.plugin(
                "cat >/dev/null; echo 'sign in here' >&2",
                admin,
                "IfAvailable",
            ),
        ),
    );
    let output = desk
        .earmark("exec web --as someone -- cat")
        .stdin("piped")
        .ok();
    assert_eq!(
        (&*output.stderr_has("sign in here").stdout, desk.take_runs()),
        ("piped", 1)
    );
}

#[test]
fn a_plugin_that_prompts_gets_the_terminal() {
    let desk = Desk::new();
    let script = "[ -t 0 ] && [ -t 2 ] && read -r code && [ \"$code\" = 1234 ] || exit 1";
    desk.write(
        "config",
        desk.config(json!({}), desk.plugin(script, desk.token(), "Always")),
    );
    let command = format!("{} {WHO_AM_I}", Path::new(EARMARK).display());
    let on_terminal = desk
        .user
        .command(tool("script"))
        .args(["-qec", &command, "/dev/null"]);
    desk.here(on_terminal, &[])
        .stdin("1234\n")
        .ok()
        .stdout_has(&desk.user.name);
    assert_eq!(desk.take_runs(), 1);
    desk.check("no terminal", &[], None);
    desk.earmark(WHO_AM_I)
        .code(2)
        .stderr_has("stdin is not a terminal");
}

#[test]
fn a_plugin_runs_again_when_its_token_has_expired() {
    let desk = Desk::new();
    let ns = STAGE.cluster.namespace("expiry");
    let admin = json!({"token": STAGE.cluster.token(), "expirationTimestamp": "'$(date -u -d +2sec +%FT%TZ)'"});
    desk.write(
        "config",
        desk.config(json!({}), desk.plugin("", admin, "Never")),
    );
    let wait = desk.earmark(format!("apply web -n {ns} -f - --wait --timeout 1h"));
    let wait = wait.stdin(manifest(&[claim("never-bound")])).spawn();
    eventually("a second run", || {
        fs::read(desk.folder.join("runs")).is_ok_and(|runs| runs.len() > 1)
    });
    assert!(!wait.has_ended(), "{}", wait.stderr());
}

#[test]
fn what_cannot_work_gets_a_message_that_holds_no_secret() {
    let desk = Desk::new();
    let address = STAGE.cluster.api_address().to_string();
    let absent = json!({"exec": {"apiVersion": EXEC_API, "command": "absent-plugin", "installHint": "ask the platform team"}});
    for (cluster, user, message) in [
        (
            json!({"server": address}),
            desk.token(),
            &*format!("has no scheme: write https://{address}"),
        ),
        (
            json!({"server": "localhost"}),
            desk.token(),
            "has no scheme",
        ),
        (
            json!({"server": format!("{address}/path")}),
            desk.token(),
            "has no scheme",
        ),
        (
            json!({"server": "https://"}),
            desk.token(),
            "is not an https://",
        ),
        (json!({"server": ""}), desk.token(), "has no server"),
        (
            json!({"proxy-url": "ftp://me:hunter2@127.0.0.1"}),
            desk.token(),
            "proxy-url is not",
        ),
        (json!({}), json!({"token": ["hunter2"]}), "is malformed"),
        (json!({}), absent, "ask the platform team"),
        (
            json!({}),
            desk.plugin("echo hunter2; exit", json!({}), "Never"),
            "did not print an ExecCredential",
        ),
    ] {
        desk.write("config", desk.config(cluster, user));
        let output = desk.earmark("list").code(2);
        assert!(!output.stderr_has(message).stderr.contains("hunter2"));
    }
}

#[test]
fn a_server_without_aggregated_discovery_is_called_too_old() {
    let refusing = HttpRelay::start(&STAGE.cluster, |request| match &*request.path {
        "/api" | "/apis" => Action::Answer(406, None),
        _ => Action::Pass,
    });
    let in_another_form = HttpRelay::start(&STAGE.cluster, |request| match &*request.path {
        "/api" | "/apis" => Action::Answer(200, None),
        _ => Action::Pass,
    });
    for relay in [refusing, in_another_form] {
        relay
            .earmark("list")
            .code(1)
            .stderr_has("too old")
            .stderr_has("1.30");
    }
}

#[test]
fn a_large_list_is_compressed_unless_the_kubeconfig_forbids_it() {
    let (desk, cluster) = (Desk::new(), &STAGE.cluster);
    let (ns, proxy) = (
        cluster.namespace("gzip"),
        Proxy::start(cluster.api_address()),
    );
    for n in 0..10 {
        let mut object = labelled(
            config_map(&format!("c{n}")),
            "k8splugin.io/rb-instance-id",
            "web",
        );
        object["metadata"]["annotations"] = json!({"filler": "x".repeat(100_000)});
        cluster.create(&path("v1", "configmaps", &ns, ""), &object);
    }
    let [compressed, plain] = [false, true].map(|disabled| {
        let settings = json!({"proxy-url": format!("http://{}", proxy.address), "disable-compression": disabled});
        desk.write("config", desk.config(settings, json!({"token": cluster.token()})));
        let status = desk.earmark(format!("status web -n {ns} -o json")).json();
        assert_eq!(status["objects"].as_array().unwrap().len(), 10);
        proxy.take().bytes_from_server
    });
    assert!(plain > compressed + 700_000, "{plain} and {compressed}");
}

#[test]
fn exec_stops_when_the_callers_rights_depend_on_an_extra() {
    let (desk, cluster) = (Desk::new(), &STAGE.cluster);
    let ns = cluster.namespace("eks");
    let signed_in = |group: &str| {
        let user = json!({"token": cluster.token(), "as": "deployer", "as-groups": [group], "as-user-extra": {ARN.0: [ARN.1]}});
        desk.write("config", desk.config(json!({}), user));
    };
    let exec = |flags: &str| {
        desk.earmark(format!(
            "exec web {flags} -- kubectl auth can-i create deployments -n {ns}"
        ))
    };
    signed_in("by-policy");
    let stopped = exec("").code(1);
    assert_eq!(stopped.stdout, "");
    stopped
        .stderr_has("would lose rights")
        .stderr_has(&format!("create deployments in {ns}"));
    exec("--allow-lost-rights").code(1).stdout_has("no");
    signed_in("system:masters");
    assert!(!exec("").ok().stderr.contains("rights"));
}
