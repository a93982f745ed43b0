//! Where the requests of an OAuth login may go. A remote server chooses their URLs.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use url::Url;

use super::address::{is_link_local, is_public};

/// Where the MCP server itself is.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerLocation {
    Public,
    Inner,
    /// It is inner, and its own `url` is plain http.
    InnerWithoutTls,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("it is not an http or https address")]
    NotWeb,
    #[error("it is plain http, and a login needs https")]
    PlainHttp,
    #[error("it leads to the inner address {0}, but the skill's `url` is public")]
    Inner(IpAddr),
    #[error("it leads to the link-local address {0}")]
    LinkLocal(IpAddr),
}

impl ServerLocation {
    /// `addresses` are those of the host in `url`. One public address makes the server public.
    pub fn of(url: &Url, addresses: &[IpAddr], own_networks: &[IpNet]) -> Self {
        let is_public = |address: &IpAddr| is_public(*address, own_networks);
        if addresses.iter().any(is_public) {
            Self::Public
        } else if url.scheme() == "https" {
            Self::Inner
        } else {
            Self::InnerWithoutTls
        }
    }

    /// Whether a login to a server here may use `url`, whose host has these `addresses`.
    pub fn check(
        self,
        url: &Url,
        addresses: &[IpAddr],
        own_networks: &[IpNet],
    ) -> Result<(), Refusal> {
        let has_tls = has_tls(url)?;
        for &address in addresses {
            let is_inner = !is_public(address, own_networks);
            if is_link_local(address) {
                return Err(Refusal::LinkLocal(address));
            }
            if is_inner && self == Self::Public {
                return Err(Refusal::Inner(address));
            }
            let may_be_plain = is_inner && self == Self::InnerWithoutTls;
            if !has_tls && !may_be_plain {
                return Err(Refusal::PlainHttp);
            }
        }
        Ok(())
    }
}

/// Fails for a URL that is neither http nor https.
pub fn has_tls(url: &Url) -> Result<bool, Refusal> {
    match url.scheme() {
        "https" => Ok(true),
        "http" => Ok(false),
        _ => Err(Refusal::NotWeb),
    }
}

#[cfg(test)]
mod tests {
    use super::{ServerLocation::*, *};

    const PUBLIC: &str = "93.184.216.34";

    fn url(scheme: &str) -> Url {
        format!("{scheme}://host.example/").parse().unwrap()
    }

    fn addresses(list: &[&str]) -> Vec<IpAddr> {
        list.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn a_server_is_inner_only_if_all_its_addresses_are() {
        let of = |scheme, list| ServerLocation::of(&url(scheme), &addresses(list), &[]);
        assert_eq!(of("https", &["10.0.0.1", PUBLIC]), Public);
        assert_eq!(of("http", &[PUBLIC]), Public);
        assert_eq!(of("https", &["10.0.0.1", "::1"]), Inner);
        assert_eq!(of("http", &["127.0.0.1"]), InnerWithoutTls);
    }

    #[test]
    fn a_login_goes_no_further_in_than_its_server_and_never_drops_tls() {
        let own_networks = ["2a00:1:2:3::/64".parse().unwrap()];
        // The scheme and the address; then whether a public, an inner and a plain server may use it.
        let cases = [
            ("https", PUBLIC, [true, true, true]),
            ("http", PUBLIC, [false, false, false]),
            ("https", "127.0.0.1", [false, true, true]),
            ("https", "::ffff:10.0.0.1", [false, true, true]),
            ("https", "2a00:1:2:3::9", [false, true, true]),
            ("http", "192.168.1.2", [false, false, true]),
            ("https", "169.254.1.1", [false, false, false]),
            ("http", "::ffff:169.254.1.1", [false, false, false]),
            ("http", "64:ff9b::a9fe:101", [false, false, false]),
            ("https", "fe80::1", [false, false, false]),
            ("file", PUBLIC, [false, false, false]),
        ];
        for (scheme, address, expected) in cases {
            let allowed = [Public, Inner, InnerWithoutTls].map(|location| {
                let outcome = location.check(&url(scheme), &addresses(&[address]), &own_networks);
                outcome.is_ok()
            });
            assert_eq!(allowed, expected, "{scheme} to {address}");
        }
        let mixed = addresses(&[PUBLIC, "10.0.0.1"]);
        let outcome = Public.check(&url("https"), &mixed, &[]);
        assert_eq!(outcome, Err(Refusal::Inner(mixed[1])));
    }
}
