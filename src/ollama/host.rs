//! `OLLAMA_HOST`, read as Ollama's own client reads it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, bail};
use url::{Host, Url};

/// The port of an address that has no scheme.
const OLLAMA_PORT: u16 = 11434;
const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

/// The server's base address. Its path ends with a slash.
pub fn parse(value: &str) -> anyhow::Result<Url> {
    let text = value.trim().trim_matches(['"', '\'']).trim();
    let (written_scheme, rest) = match text.split_once("://") {
        Some((scheme, rest)) => (Some(scheme), rest),
        None if text == "ollama.com" => (Some("https"), text),
        None => (None, text),
    };
    let default_port = match written_scheme {
        None => OLLAMA_PORT,
        Some("http") => HTTP_PORT,
        Some("https") => HTTPS_PORT,
        Some(other) => {
            bail!("OLLAMA_HOST has the scheme {other:?}, but Ollama speaks only http and https")
        }
    };
    let scheme = written_scheme.unwrap_or("http");

    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    if authority.contains('@') {
        bail!("OLLAMA_HOST cannot hold a user name or password");
    }
    let (host, port) = split_host_and_port(authority);
    // When the port is not valid, the server listens on the default port, so we look for it there.
    let port: u16 = port.parse().unwrap_or(default_port);
    let host = host_to_connect_to(host)
        .with_context(|| format!("OLLAMA_HOST has no valid host in {text:?}"))?;

    let mut url = Url::parse(&format!("{scheme}://{host}:{port}"))?;
    url.set_path(&format!("{}/", path.trim_end_matches('/')));
    Ok(url)
}

/// The port is empty if there is none. An IPv6 address can have one only if it is in brackets.
fn split_host_and_port(authority: &str) -> (&str, &str) {
    match authority.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, port),
        _ => (authority, ""),
    }
}

/// The same variable tells the server where to listen, so "every address" means this machine.
fn host_to_connect_to(host: &str) -> Result<Host, url::ParseError> {
    if host.is_empty() {
        return Ok(Host::Ipv4(Ipv4Addr::LOCALHOST));
    }
    match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => Ok(Host::Ipv4(Ipv4Addr::LOCALHOST)),
        Ok(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Ok(Host::Ipv6(Ipv6Addr::LOCALHOST)),
        Ok(IpAddr::V4(address)) => Ok(Host::Ipv4(address)),
        Ok(IpAddr::V6(address)) => Ok(Host::Ipv6(address)),
        Err(_) => Host::parse(host),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn each_form_that_ollama_accepts_names_the_same_server() {
        for (value, url) in [
            ("", "http://127.0.0.1:11434/"),
            (":8080", "http://127.0.0.1:8080/"),
            ("0.0.0.0", "http://127.0.0.1:11434/"),
            ("192.0.2.7", "http://192.0.2.7:11434/"),
            ("192.0.2.7:8080/", "http://192.0.2.7:8080/"),
            ("gpu.example", "http://gpu.example:11434/"),
            ("gpu.example:", "http://gpu.example:11434/"),
            ("gpu.example:70000", "http://gpu.example:11434/"),
            ("gpu.example:-5", "http://gpu.example:11434/"),
            ("gpu.example/llm", "http://gpu.example:11434/llm/"),
            ("2001:db8::7", "http://[2001:db8::7]:11434/"),
            ("[2001:db8::7]", "http://[2001:db8::7]:11434/"),
            ("[2001:db8::7]:8080", "http://[2001:db8::7]:8080/"),
            ("::", "http://[::1]:11434/"),
            ("[::]:8080", "http://[::1]:8080/"),
            (" ' gpu.example ' ", "http://gpu.example:11434/"),
            ("\"gpu.example\"\n", "http://gpu.example:11434/"),
            ("http://gpu.example", "http://gpu.example/"),
            ("https://gpu.example", "https://gpu.example/"),
            (
                "https://gpu.example:8443/a/b/",
                "https://gpu.example:8443/a/b/",
            ),
            ("ollama.com", "https://ollama.com/"),
        ] {
            assert_eq!(parse(value).unwrap().as_str(), url, "{value:?}");
        }
    }

    #[test]
    fn what_names_no_server_is_refused_by_the_variables_name() {
        for value in [
            "ftp://gpu.example",
            "two words",
            "1:2:3",
            "gpu?x",
            "me:hunter2@gpu.example",
        ] {
            let error = format!("{:#}", parse(value).unwrap_err());
            assert!(
                error.contains("OLLAMA_HOST") && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
