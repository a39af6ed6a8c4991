//! Which proxy leads to the server, by the rules of Go's `httpproxy`.
//!
//! The variables never apply to `localhost` or a loopback address. An entry of `NO_PROXY` is a name, which
//! also covers the names below it; `.name` or `*.name`, which covers only those; an address or a range,
//! for which no name is resolved; any of these with a port; or `*`.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

#[derive(Clone)]
pub(super) struct Proxy {
    /// Where to connect, as `http` or `https`, without the login.
    pub address: Uri,
    pub is_socks: bool,
    pub login: Option<(String, String)>,
}

/// The kubeconfig's `proxy-url` is used whatever `NO_PROXY` says.
pub(super) fn choose(
    server: &Uri,
    configured: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Proxy>, String> {
    let either = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let is_plain = server.scheme_str() == Some("http");
    let name = if is_plain {
        "HTTP_PROXY"
    } else {
        "HTTPS_PROXY"
    };
    let port = server.port_u16().unwrap_or(if is_plain { 80 } else { 443 });
    let host = server.host().unwrap_or_default().to_lowercase();
    let is_direct = || {
        is_exempt(
            host.trim_matches(['[', ']']),
            port,
            &either("NO_PROXY").unwrap_or_default(),
        )
    };
    let (name, url) = match (configured, either(name)) {
        (Some(url), _) => ("proxy-url", url.to_owned()),
        (None, Some(url)) if !is_direct() => (name, url),
        _ => return Ok(None),
    };
    // The URL is not quoted, since it may hold a password.
    parse(&url)
        .map(Some)
        .ok_or(format!("{name} is not an http, https or socks5 URL"))
}

fn parse(url: &str) -> Option<Proxy> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
    let (scheme, port, is_socks) = match scheme.to_lowercase().as_str() {
        "http" => ("http", 80, false),
        "https" => ("https", 443, false),
        "socks5" | "socks5h" => ("http", 1080, true),
        _ => return None,
    };
    let (login, host) = rest.rsplit_once('@').unwrap_or(("", rest));
    let given: Uri = format!("{scheme}://{host}").parse().ok()?;
    let address = format!(
        "{scheme}://{}:{}",
        given.host()?,
        given.port_u16().unwrap_or(port)
    );
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    Some(Proxy {
        address: address.parse().ok()?,
        is_socks,
        login: (!login.is_empty()).then(|| (decode(user), decode(password))),
    })
}

fn is_exempt(host: &str, port: u16, no_proxy: &str) -> bool {
    let address = |text: &str| text.parse::<IpAddr>().ok().map(|ip| ip.to_canonical());
    let ip = address(host);
    let matches = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return ip.is_some_and(|ip| network.contains(&ip));
        }
        let (name, only_port) = match entry.rsplit_once(':') {
            Some((name, port)) if address(entry).is_none() => (name.trim_matches(['[', ']']), port),
            _ => (entry, ""),
        };
        let suffix = name.strip_prefix("*.").or(name.strip_prefix('.'));
        let is_host = match ip {
            Some(_) => address(name) == ip,
            None => host == name || host.ends_with(&format!(".{}", suffix.unwrap_or(name))),
        };
        entry == "*"
            || (!name.is_empty()
                && is_host
                && (only_port.is_empty() || only_port == port.to_string()))
    };
    host == "localhost"
        || ip.is_some_and(|ip| ip.is_loopback())
        || no_proxy
            .to_lowercase()
            .split(',')
            .map(str::trim)
            .any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[rustfmt::skip]
    fn no_proxy_follows_go() {
        for (server, no_proxy, is_direct) in [
            ("localhost", "", true), ("127.8.0.1", "", true), ("[::1]", "", true), ("api.corp.test", "", false),
            ("api.corp.test", "corp.test", true), ("corp.test", "corp.test", true), ("mycorp.test", "corp.test", false),
            ("api.corp.test", ".corp.test", true), ("corp.test", ".corp.test", false),
            ("api.corp.test", "*.corp.test", true), ("corp.test", "*.corp.test", false),
            ("API.Corp.test", " other , , CORP.test ,", true), ("corp.test.", ",", false),
            ("corp.test", "corp.test:443", true), ("corp.test:6443", "corp.test:443", false),
            ("corp.test", "other,*", true), ("corp.test", "not a host,10.*,<local>", false),
            ("192.0.2.7", "192.0.2.0/24", true), ("192.0.2.7", "192.0.2.9/29", false), ("192.0.2.7", "2.7", false),
            ("192.0.2.7:6443", "192.0.2.7:6443", true), ("192.0.2.7:6443", "192.0.2.7:443", false),
            ("[2001:db8::1]", "2001:db8::/32", true), ("[2001:db8::1]", "2001:db8:0::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
        ] {
            let variable = |name: &str| match name {
                "HTTPS_PROXY" => Some("proxy.test".to_owned()),
                "no_proxy" => Some(no_proxy.to_owned()),
                _ => None,
            };
            let url = format!("https://{server}").parse().unwrap();
            assert_eq!(choose(&url, None, variable).unwrap().is_none(), is_direct, "{server} {no_proxy}");
        }
    }

    #[test]
    fn a_proxy_has_a_default_scheme_and_port_and_may_have_a_login() {
        assert_eq!(parse("proxy.test").unwrap().address, "http://proxy.test:80");
        let socks = parse("socks5h://me:p%40ss@proxy.test/").unwrap();
        assert!(socks.is_socks && socks.address == "http://proxy.test:1080");
        assert_eq!(socks.login, Some(("me".into(), "p@ss".into())));
        assert!(parse("ftp://proxy.test").is_none());
    }
}
