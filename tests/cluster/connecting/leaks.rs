//! Credentials go nowhere that kubectl would not send them, and are not used up.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::*;

/// Answers each request with what `answer` makes of its head. Returns its address and the heads.
fn serve(
    tls: Option<tokio_rustls::TlsAcceptor>,
    answer: impl Fn(&str) -> Value + Send + 'static,
) -> (String, Arc<Mutex<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let seen = Arc::new(Mutex::new(String::new()));
    let heads = seen.clone();
    let tls = tls.map(|acceptor| acceptor.config().clone());
    let respond = move |client: &mut dyn Duplex| {
        let mut buffer = [0; 8192];
        let length = client.read(&mut buffer)?;
        let head = String::from_utf8_lossy(&buffer[..length]);
        heads.lock().unwrap().push_str(&head);
        let body = answer(&head).to_string();
        let length = body.len();
        write!(
            client,
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
        )?;
        client.flush()?;
        std::io::copy(client, &mut std::io::sink())
    };
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = match &tls {
                Some(tls) => {
                    let session = rustls::ServerConnection::new(tls.clone()).unwrap();
                    respond(&mut rustls::StreamOwned::new(session, client))
                }
                None => respond(&mut client),
            };
        }
    });
    (address.to_string(), seen)
}

trait Duplex: Read + Write {}
impl<T: Read + Write> Duplex for T {}

#[test]
fn a_server_without_tls_gets_no_credentials() {
    let desk = Desk::new();
    let (address, seen) = serve(None, |_| json!({}));
    let server = json!({"server": format!("http://{address}"), "certificate-authority": null});
    let password = json!({"username": "me", "password": "hunter2"});
    for user in [
        desk.token(),
        password,
        desk.plugin("", desk.token(), "Never"),
    ] {
        desk.write("config", desk.config(server.clone(), user));
        desk.earmark("list --as someone").fails();
    }
    let seen = seen.lock().unwrap().to_lowercase();
    assert!(seen.contains("impersonate-user: someone"), "{seen}");
    assert!(!seen.contains("authorization"), "{seen}");
    assert_eq!(desk.take_runs(), 0);
}

#[test]
fn a_refreshed_oidc_token_is_stored_and_no_command_gets_the_refresh_token() {
    let desk = Desk::new();
    let id_token = |expiry: u64| {
        let claims = BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string());
        format!("e30.{claims}.c2ln")
    };
    let (expired, fresh) = (id_token(1), id_token(4_000_000_000));
    let issuer = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    desk.write("issuer.crt", issuer.cert.pem());
    let tls = tls_acceptor(&issuer.cert.pem(), &issuer.signing_key.serialize_pem());
    let issued = fresh.clone();
    let (address, seen) = serve(Some(tls), move |head| {
        let host = head.lines().find_map(|line| line.strip_prefix("Host: "));
        let endpoint = format!("https://{}/token", host.unwrap_or_default());
        json!({"token_endpoint": endpoint, "access_token": "a", "id_token": issued, "refresh_token": "second"})
    });
    // The API server knows no issuer, so the user gets in by a certificate, and the token is only sent.
    let (certificate, key) = STAGE.version_1("oidc-user");
    let provider = json!({"name": "oidc", "config": {
        "idp-issuer-url": format!("https://{address}"), "idp-certificate-authority": desk.folder.join("issuer.crt"),
        "client-id": "public", "id-token": expired, "refresh-token": "first",
    }});
    let user = json!({
        "auth-provider": provider,
        "client-certificate-data": BASE64_STANDARD.encode(certificate), "client-key-data": BASE64_STANDARD.encode(key),
    });
    desk.write("config", desk.config(json!({}), user.clone()));
    let refreshes = || seen.lock().unwrap().matches("POST /token").count();

    let alone = desk.earmark(WHO_AM_I).env("PATH", &desk.folder).code(2);
    alone
        .stderr_has("has expired")
        .stderr_has("kubectl auth whoami");
    assert_eq!(refreshes(), 0);

    for _ in 0..2 {
        let kubectl = tool("kubectl");
        desk.earmark(WHO_AM_I)
            .env("PATH", kubectl.parent().unwrap())
            .ok();
    }
    let stored = fs::read_to_string(desk.folder.join("config")).unwrap();
    assert!(stored.contains("refresh-token: second") && stored.contains(&fresh));
    assert_eq!(refreshes(), 1);

    let grant = "create clusterrolebinding oidc-user --clusterrole cluster-admin --user oidc-user";
    STAGE.cluster.kubectl(grant).ok();
    let copy = eventually("the role", || {
        let show = desk.earmark(["exec", "web", "--", "sh", "-c", "cat \"$KUBECONFIG\""]);
        Some(show.run()).filter(|output| output.status.success())
    });
    assert!(!copy.stdout_has(&fresh).stdout.contains("refresh-token"));
}

#[test]
fn a_kill_leaves_no_kubeconfig_behind() {
    let cluster = Cluster::plain();
    let temporary = cluster.folder();
    let script = "kubectl config set-context --current --namespace=chosen && echo \"at $KUBECONFIG\" \
        && while [ ! -e \"$0\" ]; do sleep 0.05; done";
    let end = cluster.folder().join("end");
    let exec = cluster.earmark(["exec", "web", "--", "sh", "-c", script]);
    let run = exec.arg(&end).env("TMPDIR", &temporary).spawn();
    let file = eventually("the command", || {
        Some(
            run.stdout()
                .split_once("\nat ")?
                .1
                .strip_suffix('\n')?
                .to_owned(),
        )
    });
    assert!(fs::read_to_string(&file).unwrap().contains("chosen"));

    run.signal(Signal::KILL);
    eventually("the content to go", || fs::read(&file).is_err());
    fs::write(end, "").unwrap();
    eventually("the folder to go", || {
        fs::read_dir(&temporary).unwrap().count() == 0
    });
}
