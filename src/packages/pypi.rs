//! Reads and writes a requirements.txt that has only exact versions and their hashes.

use anyhow::{Context, Result, ensure};

use crate::config::{
    install::{Dependencies, Dependency},
    package::Package,
};

const HASH_OPTION: &str = "--hash=";

pub fn read_requirements(text: &str) -> Result<Dependencies> {
    let mut dependencies = Dependencies::new();
    for line in text.replace("\\\n", " ").lines() {
        let mut words = line.split_whitespace();
        let Some(requirement) = words.next() else {
            continue;
        };
        let package = parse(requirement)?;
        let hashes = words.filter_map(|word| word.strip_prefix(HASH_OPTION));
        let dependency = Dependency {
            version: package.version,
            hashes: hashes.map(String::from).collect(),
            ..Dependency::default()
        };
        dependencies.insert(package.name, dependency);
    }
    Ok(dependencies)
}

/// Checks each word, so that none can pass for an option or an address.
pub fn write_requirements(dependencies: &Dependencies) -> Result<String> {
    let mut text = String::new();
    for (name, dependency) in dependencies {
        text += &parse(&format!("{name}=={}", dependency.version))?.requirement();
        for hash in &dependency.hashes {
            ensure!(is_hash(hash), "the index gives no hash for `{name}`");
            text += &format!(" {HASH_OPTION}{hash}");
        }
        text.push('\n');
    }
    Ok(text)
}

fn parse(requirement: &str) -> Result<Package> {
    let package = format!("pypi:{requirement}").parse().ok();
    package.with_context(|| {
        format!("it needs {requirement:.80?}, which is not a version in the index")
    })
}

fn is_hash(text: &str) -> bool {
    let is_word = |part: &str| part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.split_once(':')
        .is_some_and(|(algorithm, digest)| is_word(algorithm) && is_word(digest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requirements_keep_their_versions_and_hashes() {
        let text =
            "b==2.0 \\\n    --hash=sha256:bb \\\n    --hash=sha256:cc\n\na==1 --hash=sha256:aa\n";
        assert_eq!(
            write_requirements(&read_requirements(text).unwrap()).unwrap(),
            "a==1 --hash=sha256:aa\nb==2.0 --hash=sha256:bb --hash=sha256:cc\n"
        );
    }

    #[test]
    fn no_option_or_address_gets_into_the_requirements() {
        assert!(read_requirements("a @ https://example.org/a.whl").is_err());
        assert!(read_requirements("--index-url https://example.org").is_err());
        let mut dependencies = read_requirements("a==1").unwrap();
        dependencies.get_mut("a").unwrap().hashes = vec!["sha256:aa\n-e .".into()];
        assert!(write_requirements(&dependencies).is_err());
    }
}
