//! `earmark certs`, and certificates that are supplied as files.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

/// A folder laid out as the kubelet mounts a Secret.
struct Mount(PathBuf);

impl Mount {
    fn new(cluster: &Cluster, content: &Path) -> Self {
        let mount = Self(cluster.folder());
        mount.swap(content);
        for name in ["ca.crt", "tls.crt", "tls.key"] {
            symlink(Path::new("..data").join(name), mount.0.join(name)).unwrap();
        }
        mount
    }

    fn swap(&self, content: &Path) {
        symlink(content, self.0.join("..data_tmp")).unwrap();
        fs::rename(self.0.join("..data_tmp"), self.0.join("..data")).unwrap();
    }
}

#[test]
fn certs_keeps_the_key_private_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (out, certs) = (folder.path().join("new"), || {
        earmark("certs --host hook.example.org --out")
    });
    certs().arg(&out).ok().stdout_has("ca.crt");
    let key = fs::read(out.join("tls.key")).unwrap();
    let mode = fs::metadata(out.join("tls.key"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    assert_eq!(fs::read_dir(&out).unwrap().count(), 3);

    certs().arg(&out).code(2).stderr_has("--force");
    assert_eq!(fs::read(out.join("tls.key")).unwrap(), key);
    certs().arg(&out).arg("--force").ok();
    assert_ne!(fs::read(out.join("tls.key")).unwrap(), key);
    certs()
        .arg(&out)
        .args("--host https://a")
        .code(2)
        .stderr_has("no scheme or port");
}

#[test]
fn a_server_that_cannot_start_says_what_to_do() {
    let cluster = Cluster::plain();
    let refused = |serve: Cmd| {
        let listen = format!(
            "--listen {} --admin-listen {}",
            free_address(),
            free_address()
        );
        serve.args(listen).code(2)
    };
    refused(cluster.earmark("serve"))
        .stderr_has("earmark install")
        .stderr_has("--tls-cert");
    let (certs, other) = (new_certs(cluster), new_certs(cluster));
    fs::copy(other.join("tls.key"), certs.join("tls.key")).unwrap();
    refused(serve_files(cluster, &certs)).stderr_has("tls.key: the key is not the certificate's");
    let taken = format!("--listen {}", cluster.api_address());
    serve_files(cluster, &other)
        .args(taken)
        .code(1)
        .stderr_has("another address with --listen");
    refused(serve_files(cluster, &cluster.folder())).stderr_has("tls.crt: No such file");
}

#[test]
fn files_are_reloaded_and_a_broken_pair_keeps_the_last_good_one() {
    let cluster = Cluster::plain();
    let [first, second, broken, third] = [(); 4].map(|()| new_certs(cluster));
    let mount = Mount::new(cluster, &first);
    let server = Server::start(serve_files(cluster, &mount.0), free_address());
    tags(&client_of(&first), &server).unwrap();

    mount.swap(&second);
    eventually("the swapped pair", || tags(&client_of(&second), &server));
    assert!(tags(&client_of(&first), &server).is_err());

    fs::copy(first.join("tls.key"), broken.join("tls.key")).unwrap();
    mount.swap(&broken);
    eventually("a complaint", || {
        server.log().contains("the key is not the certificate's")
    });
    tags(&client_of(&second), &server).unwrap();
    assert!(server.is_ready());

    for name in ["tls.crt", "tls.key"] {
        fs::copy(third.join(name), broken.join(name)).unwrap();
    }
    eventually("the pair that was written in place", || {
        tags(&client_of(&third), &server)
    });
    assert!(!server.log().contains("PRIVATE KEY"));
}

#[test]
fn a_key_works_or_the_message_names_the_types_that_do() {
    let cluster = Cluster::plain();
    for (key, works) in [
        ("ec -pkeyopt ec_paramgen_curve:P-384", true),
        ("ed25519", true),
        ("rsa:2048", true),
        ("ec -pkeyopt ec_paramgen_curve:P-521", false),
        ("ec -pkeyopt ec_paramgen_curve:secp256k1", false),
        ("ed448", false),
        ("rsa:1024", false),
    ] {
        let certs = cluster.folder();
        Cmd::new(tool("openssl"))
            .args(
                "req -config /dev/null -x509 -nodes -subj /CN=earmark -keyout tls.key -out tls.crt",
            )
            .args("-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false -newkey")
            .args(key)
            .current_dir(&certs)
            .ok();
        if works {
            let server = Server::start(serve_files(cluster, &certs), free_address());
            let client = Https::trusting(&fs::read_to_string(certs.join("tls.crt")).unwrap());
            tags(&client, &server).unwrap();
        } else {
            serve_files(cluster, &certs)
                .code(2)
                .stderr_has("tls.key")
                .stderr_has("ECDSA P-256 or P-384, Ed25519, or RSA");
        }
    }
}
