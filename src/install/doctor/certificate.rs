//! Whether the API server can trust the server's certificate, and for how much longer.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::CertificateError;
use serde_json::Value;

use super::{Check, Finding};
use crate::{
    cluster::Cluster,
    install::{Installation, Registration, WebhookUrl, installation::SERVER},
    model::{Kind, ObjectExt, Resource, names::SYSTEM_NAMESPACE},
    pki::{self, Certificate},
};

const CHECK: Check = Check("certificate");
const NEAR_SECONDS: i64 = 7 * 24 * 3600;
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);

const RENEW: &str = "renew it if you supply it. A server that makes its own renews it while it runs, and logs why it cannot";
const TRUST: &str = "start the server, which corrects the caBundle. If you supply the certificate, put its CA in ca.crt beside it, or pass --tls-ca";

pub async fn check(
    cluster: &Cluster,
    installation: &Installation,
    registration: &Registration,
) -> Finding {
    let trusted = registration.trusted();
    let Some(last_ca) = trusted.iter().max_by_key(|authority| authority.not_after) else {
        return CHECK.failed("the caBundle holds no CA", TRUST);
    };
    let found = match &installation.url {
        Some(url) => presented(url, &trusted).await,
        None => stored(cluster, installation.host(), &trusted).await,
    };
    let (what, first_to_end) = match found {
        Ok(certificate) if last_ca.not_after < certificate.not_after => ("its CA", last_ca.clone()),
        Ok(certificate) => ("it", certificate),
        Err(finding) => return finding,
    };
    let expiry = first_to_end.expiry();
    if first_to_end.not_after - pki::now() < NEAR_SECONDS {
        return CHECK.failed(format!("{what} expires within a week, at {expiry}"), RENEW);
    }
    CHECK.ok(format!("trusted until {expiry}"))
}

async fn presented(url: &WebhookUrl, trusted: &[Certificate]) -> Result<Certificate, Finding> {
    let dialled = tokio::time::timeout(
        DIAL_TIMEOUT,
        pki::certificate_at(&url.host, url.port, trusted),
    )
    .await;
    dialled
        .unwrap_or_else(|elapsed| Err(elapsed.into()))
        .map_err(
            |error| match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(refusal) => refused(refusal, &url.host),
                None => CHECK.unknown(format!("cannot connect to {url} from here: {error}")),
            },
        )
}

/// A Service cannot be dialled from outside, so this reads the Secret that the server reads.
async fn stored(
    cluster: &Cluster,
    host: String,
    trusted: &[Certificate],
) -> Result<Certificate, Finding> {
    let read = async |resource: &Resource, name: &str| {
        let object = cluster.get::<Value>(resource, SYSTEM_NAMESPACE, name).await;
        object
            .map(Option::unwrap_or_default)
            .map_err(|error| CHECK.unknown(error.message))
    };
    let deployment = read(Kind::Deployment.resource(), SERVER).await?;
    let volumes = deployment.items("/spec/template/spec/volumes").iter();
    let mut mounted = volumes.map(|volume| volume.text("/secret/secretName"));
    let name = mounted.find(|name| !name.is_empty()).unwrap_or(pki::SECRET);
    let pem = BASE64_STANDARD.decode(
        read(Kind::Secret.resource(), name)
            .await?
            .text("/data/tls.crt"),
    );
    let chain = Certificate::all_in(&pem.unwrap_or_default());
    let Some(certificate) = chain.first() else {
        return Err(CHECK.unknown(format!("Secret {SYSTEM_NAMESPACE}/{name} holds none")));
    };
    let verified = pki::verify(&chain, trusted, std::slice::from_ref(&host), pki::now());
    verified
        .map(|()| certificate.clone())
        .map_err(|refusal| refused(&refusal, &host))
}

fn refused(refusal: &rustls::Error, host: &str) -> Finding {
    use CertificateError::*;
    match refusal {
        rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => {
            CHECK.failed("it is from a CA that is not in the caBundle", TRUST)
        }
        rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. }) => {
            CHECK.failed("it has expired", RENEW)
        }
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => CHECK
            .failed(
                format!("it is not for {host}"),
                format!("supply one that is, as from `earmark certs --host {host}`"),
            ),
        // The API server's rules are not quite the same, and the dry run tells.
        other => CHECK.unknown(other.to_string()),
    }
}
