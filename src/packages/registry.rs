//! Which registry a package comes from, and what its installer may reach.

use anyhow::{Context, Result, anyhow, ensure};
use url::Url;

use crate::{config::package::Registry, policy::address::HostPattern};

const PYPI_HOST: &str = "pypi.org";
const PYPI_FILES_HOST: &str = "files.pythonhosted.org:443";

/// The address that the config names, or else one of the usual variables, or else the public one.
pub fn address(
    registry: Registry,
    configured: Option<&Url>,
    read_variable: impl Fn(&str) -> Option<String>,
) -> Result<Url> {
    let (variables, public): (&[&str], _) = match registry {
        Registry::Npm => (
            &["NPM_CONFIG_REGISTRY", "npm_config_registry"],
            "https://registry.npmjs.org/",
        ),
        Registry::Pypi => (
            &["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"],
            "https://pypi.org/simple/",
        ),
    };
    let variable = variables.iter().find_map(|name| {
        let value = read_variable(name).filter(|value| !value.is_empty())?;
        Some((name, value))
    });
    let url = match (configured, variable) {
        (Some(url), _) => url.clone(),
        (None, Some((name, value))) => Url::parse(&value)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .with_context(|| format!("{name} is not an http or https address"))?,
        (None, None) => public.parse()?,
    };
    ensure!(
        url.username().is_empty() && url.password().is_none() && url.query().is_none(),
        "the registry's address has a log-in or a query in it, which an install script could \
         read; name an address without one under [packages]"
    );
    Ok(url)
}

/// The hosts that serve the registry at `url`.
pub fn hosts(url: &Url) -> Result<Vec<HostPattern>> {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    let mut hosts = vec![format!("{host}:{port}")];
    if host == PYPI_HOST {
        hosts.push(PYPI_FILES_HOST.into());
    }
    let patterns: Result<_, String> = hosts.iter().map(|host| host.parse()).collect();
    patterns.map_err(|message| anyhow!(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pypi_address(configured: Option<&str>, variable: &str) -> Result<Url> {
        let configured = configured.map(|url| url.parse().unwrap());
        let read_variable = |name: &str| (name == "PIP_INDEX_URL").then(|| variable.into());
        address(Registry::Pypi, configured.as_ref(), read_variable)
    }

    #[test]
    fn the_config_comes_before_a_variable_and_that_before_the_public_registry() {
        let reach = |configured, variable| {
            let hosts = hosts(&pypi_address(configured, variable).unwrap()).unwrap();
            Vec::from_iter(hosts.iter().map(ToString::to_string))
        };
        assert_eq!(reach(Some("http://a:81"), "https://b"), ["a:81"]);
        assert_eq!(reach(None, "https://b"), ["b:443"]);
        assert_eq!(reach(None, ""), ["pypi.org:443", PYPI_FILES_HOST]);
    }

    #[test]
    fn an_address_with_a_credential_is_refused_and_not_quoted() {
        for url in ["https://me:hunter2@b", "https://b/?key=hunter2", "hunter2"] {
            let error = pypi_address(None, url).unwrap_err();
            assert!(!format!("{error:#}").contains("hunter2"));
        }
    }
}
