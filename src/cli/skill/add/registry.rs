//! A package whose version may be open, and the registry's answer to which is the newest.

use std::{collections::BTreeMap, env, sync::LazyLock, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hyper::{StatusCode, header::ACCEPT};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::{
    config::package::{Package, Registry},
    domain::text::one_line,
    http::client::builder_for,
    packages,
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 64 << 20;

const NEWEST: &str = "latest";

/// Both registries take this version, so it stands in while a name is checked.
const ANY_VERSION: &str = "0.0.0";

/// A link on a page of a Python index: its attributes, and the version in its file's name if that
/// is a final release.
static RELEASE_LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r#"<a\s((?:[^>"]|"[^"]*")*)>\s*[\w.-]+?-([0-9]+(?:\.[0-9]+)*(?:\.post[0-9]+)?)"#,
        r"(?:-[\w.-]+\.whl|\.tar\.gz|\.zip)\s*</a>",
    ))
    .expect("the pattern is a constant")
});

pub struct Requirement {
    /// If there is a `tag`, its version is only a stand-in.
    pub package: Package,
    /// What was written in place of an exact version, such as "latest".
    tag: Option<String>,
}

impl Requirement {
    /// `None` unless `source` starts with `npm:` or `pypi:`.
    pub fn from_source(source: &str) -> Option<Result<Self>> {
        match source.split_once(':')? {
            ("npm", text) => Some(Self::parse(Registry::Npm, text)),
            ("pypi", text) => Some(Self::parse(Registry::Pypi, text)),
            _ => None,
        }
    }

    /// Reads a package as npx or uvx would take it.
    pub fn parse(registry: Registry, text: &str) -> Result<Self> {
        let is_sign = |&(at, sign): &(usize, char)| at > 0 && "@=<>~".contains(sign);
        let end_of_name = text
            .char_indices()
            .find(is_sign)
            .map_or(text.len(), |(at, _)| at);
        let (name, version) = text.split_at(end_of_name);
        let version = version.trim_start_matches(['@', '=']);
        let with_version = |version: &str| match registry {
            Registry::Npm => format!("npm:{name}@{version}").parse::<Package>(),
            Registry::Pypi => format!("pypi:{name}=={version}").parse(),
        };
        if let Ok(package) = with_version(version) {
            return Ok(Self { package, tag: None });
        }
        ensure!(
            !version.contains([':', '/']),
            "a package's version cannot be an address"
        );
        Ok(Self {
            package: with_version(ANY_VERSION).map_err(|error| anyhow!(error))?,
            tag: Some(if version.is_empty() { NEWEST } else { version }.into()),
        })
    }

    /// Asks the registry, unless the version is exact.
    pub async fn resolve(&self, merged: &Value) -> Result<Package> {
        let mut package = self.package.clone();
        let Some(tag) = &self.tag else {
            return Ok(package);
        };
        let tags = match package.registry {
            Registry::Npm => npm_tags(&package.name, merged).await,
            Registry::Pypi => pypi_tags(&package.name, merged).await,
        };
        package.version = "VERSION".into();
        let fix = format!("write an exact version, as in {package}");
        let name = &self.package.name;
        let tags = tags.map_err(|error| {
            anyhow!("cannot find the newest version of `{name}`: {error:#}; correct that, or {fix}")
        })?;
        let Some(version) = tags.get(tag) else {
            let newest = tags.get(NEWEST).map_or("not known", String::as_str);
            bail!(one_line(&format!(
                "`{tag}` is not one version of `{name}`; {fix} (the newest is {newest})"
            )));
        };
        package.version.clone_from(version);
        let checked = package.to_string().parse::<Package>().ok();
        checked
            .filter(|checked| checked.name == *name)
            .with_context(|| format!("the registry's version of `{name}` is not valid; {fix}"))
    }
}

/// Versions by their tag.
type Tags = BTreeMap<String, String>;

async fn npm_tags(name: &str, merged: &Value) -> Result<Tags> {
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(rename = "dist-tags")]
        tags: Tags,
    }
    let registry = address(Registry::Npm, &merged["packages"]["npm_registry"])?;
    let url = registry.join(&name.replace('/', "%2f"))?;
    let body = fetch(url, "application/vnd.npm.install-v1+json, */*;q=0.8").await?;
    let metadata = serde_json::from_slice::<Metadata>(&body).ok();
    Ok(metadata
        .context("the registry's answer lists no versions")?
        .tags)
}

/// Every index serves this page, while only some serve JSON.
async fn pypi_tags(name: &str, merged: &Value) -> Result<Tags> {
    let index = address(Registry::Pypi, &merged["packages"]["pypi_index"])?;
    let words: Vec<_> = name
        .split(['-', '_', '.'])
        .filter(|word| !word.is_empty())
        .collect();
    let url = index.join(&format!("{}/", words.join("-").to_lowercase()))?;
    let page = fetch(url, "text/html").await?;
    let newest = newest_release(&String::from_utf8_lossy(&page));
    let newest = newest.context("the index lists no final release")?;
    Ok(Tags::from([(NEWEST.into(), newest)]))
}

/// Leaves out pre-releases, and files that were withdrawn.
fn newest_release(page: &str) -> Option<String> {
    let numbers = |text: &str| -> Vec<u64> { text.split('.').flat_map(str::parse).collect() };
    let links = RELEASE_LINK.captures_iter(page);
    links
        .filter(|link| !link[1].contains("data-yanked"))
        .map(|link| link[2].to_owned())
        .max_by_key(|version| {
            let (release, post) = version.split_once(".post").unwrap_or((version, ""));
            (numbers(release), numbers(post))
        })
}

/// The address that the daemon would install from, with a slash at its end.
fn address(registry: Registry, configured: &Value) -> Result<Url> {
    let configured = configured.as_str().map(Url::parse).transpose()?;
    let url =
        packages::registry::address(registry, configured.as_ref(), |name| env::var(name).ok())?;
    Ok(format!("{}/", url.as_str().trim_end_matches('/')).parse()?)
}

async fn fetch(url: Url, media_types: &str) -> Result<Vec<u8>> {
    let host = url.host_str().unwrap_or_default().to_owned();
    let failed = |error: reqwest::Error| {
        anyhow!(error.without_url()).context(format!("{host} cannot be reached"))
    };
    let client = builder_for(&url).timeout(ANSWER_TIMEOUT).build()?;
    let request = client.get(url).header(ACCEPT, media_types);
    let mut response = request.send().await.map_err(failed)?;
    let status = response.status();
    ensure!(
        status != StatusCode::NOT_FOUND,
        "{host} has no such package"
    );
    ensure!(status.is_success(), "{host} answered {status}");
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        ensure!(
            body.len() <= MAX_ANSWER_BYTES,
            "the answer of {host} is too long"
        );
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::newest_release;

    #[test]
    fn the_newest_release_is_final_not_withdrawn_and_compared_by_number() {
        let page = r#"
            <a href="a">mcp-2fa-1.9.0.tar.gz</a>
            <a href="b" data-requires-python=">=3.10">mcp_2fa-1.10.0.post1-py3-none-any.whl</a>
            <a href="c">mcp_2fa-1.10.0-py3-none-any.whl</a>
            <a href="d" data-yanked="">mcp_2fa-1.11.0.tar.gz</a>
            <a href="e">mcp_2fa-2.0.0rc1-py3-none-any.whl</a>"#;
        assert_eq!(newest_release(page).unwrap(), "1.10.0.post1");
        assert_eq!(newest_release("<html>Sign in</html>"), None);
    }
}
