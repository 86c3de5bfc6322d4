//! Which proxy kubectl would use. kube's own choice differs: there `example.com` in NO_PROXY leaves out its subdomains, a
//! stray comma is an error, and NO_PROXY overrules the kubeconfig.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use ipnet::IpNet;

/// `declared` is the cluster's `proxy-url`, and `variable` reads the environment.
pub fn choose(
    declared: Option<&str>,
    server: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>> {
    let either_case =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|it| !it.is_empty());
    let name = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let (source, url) = match (declared.filter(|url| !url.is_empty()), either_case(name)) {
        (Some(url), _) => ("the kubeconfig's proxy-url", url.to_owned()),
        (None, Some(url)) if !is_exempt(server, &either_case("NO_PROXY").unwrap_or_default()) => (name, url),
        (None, _) => return Ok(None),
    };
    let proxy = Matcher::builder().all(url).build().intercept(server);
    // The URL can hold a password, so it is not shown.
    let proxy = proxy.filter(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h")));
    proxy.with_context(|| format!("{source} must be an http, https or socks5 URL")).map(Some)
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 });
    host == "localhost"
        || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        || no_proxy.to_lowercase().split(',').any(|entry| covers(entry.trim(), &host, port))
}

/// The forms of Go's NO_PROXY: `*`, a network, and an address or a domain with or without a port.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let name = entry.strip_suffix(&format!(":{port}")).filter(|_| entry.parse::<IpAddr>().is_err()).unwrap_or(entry);
    if let Ok(address) = host.parse::<IpAddr>() {
        let is_in_network = entry.parse().is_ok_and(|network: IpNet| network.contains(&address));
        return entry == "*" || is_in_network || name.trim_matches(['[', ']']).parse() == Ok(address);
    }
    let is_below = |domain: &str| host.ends_with(&format!(".{domain}"));
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => is_below(domain),
        None => entry == "*" || host == name || (!name.is_empty() && is_below(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(declared: Option<&str>, server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| value.to_string());
        choose(declared, &server.parse().unwrap(), variable).unwrap().map(|proxy| proxy.uri().to_string())
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, exempting, others) in [
            (
                "api.corp.test:6443",
                &["*", "a,*", "corp.test", ".corp.test", "*.corp.test", "API.corp.test:6443", ",a, corp.test,<local>,"]
                    [..],
                &["", ",", "orp.test", ".api.corp.test", "corp.test:443", "api", "10.0.0.0/8"][..],
            ),
            ("corp.test", &["corp.test", "corp.test:443"], &[".corp.test", "corp.test:80"]),
            (
                "10.1.2.3:6443",
                &["*", "10.1.2.3", "10.1.2.3:6443", "10.0.0.0/8"],
                &["10.1.2.3:443", "10.2.0.0/16", ".2.3"],
            ),
            ("[fd00::1]:6443", &["fd00::1", "[fd00::1]:6443", "fd00::/8"], &["fd00::2", "fd00::1:6443"]),
            ("localhost:6443", &[""], &[]),
            ("127.0.0.2", &[""], &[]),
            ("[::1]", &[""], &[]),
        ] {
            for list in exempting.iter().chain(others) {
                let proxy = chosen(None, &format!("https://{server}"), &[("HTTPS_PROXY", "p:1"), ("no_proxy", list)]);
                assert_eq!(proxy.is_none(), exempting.contains(list), "{server} with {list:?}");
            }
        }
    }

    #[test]
    fn the_kubeconfig_comes_first_then_the_variable_of_the_servers_scheme() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "secure:1"), ("HTTP_PROXY", "socks5://plain:2")];
        assert_eq!(chosen(None, "https://a", &variables).unwrap(), "http://secure:1/");
        assert_eq!(chosen(None, "http://a", &variables).unwrap(), "socks5://plain:2/");
        assert_eq!(chosen(Some("http://own:3"), "https://localhost", &[("NO_PROXY", "*")]).unwrap(), "http://own:3/");
    }

    #[test]
    fn a_proxy_of_another_kind_is_refused_without_its_password() {
        let error = choose(Some("ftp://me:hunter2@p"), &"https://a".parse().unwrap(), |_| None).unwrap_err();
        assert_eq!(format!("{error:#}"), "the kubeconfig's proxy-url must be an http, https or socks5 URL");
    }
}
