//! Reads what a reference to a secret names.

use std::{
    collections::{BTreeMap, HashMap},
    env,
    path::{Path, PathBuf},
};

use crate::config::{
    desired::Text,
    layers::read,
    secret::Secret,
    types::{SecretRef, TextOrSecret},
};

pub struct Secrets<'a> {
    wanted: bool,
    /// The variables of `daemon.env_file`, or why they could not be read.
    dotenv: Result<HashMap<String, String>, String>,
    files: &'a mut Vec<PathBuf>,
}

impl<'a> Secrets<'a> {
    pub fn new(wanted: bool, env_file: Option<&Path>, files: &'a mut Vec<PathBuf>) -> Self {
        files.extend(env_file.map(Into::into));
        let dotenv = env_file
            .filter(|_| wanted)
            .map_or(Ok(HashMap::new()), |file| {
                let text = read(file)
                    .map_err(|error| format!("{} cannot be read: {error}", file.display()))?;
                // The parser's own error quotes the line, secret and all.
                let malformed = |_| format!("{} has a line that is not NAME=VALUE", file.display());
                dotenvy::from_read_iter(text.as_bytes())
                    .collect::<Result<_, _>>()
                    .map_err(malformed)
            });
        Self {
            wanted,
            dotenv,
            files,
        }
    }

    pub fn read(&mut self, source: &SecretRef) -> Secret {
        if let SecretRef::File(file) = source {
            self.files.push(file.clone());
        }
        let of_file = |file: &Path| match read(file) {
            Ok(text) => Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned()),
            Err(error) => Err(error.to_string()),
        };
        let value = match source {
            _ if !self.wanted => Err("this command reads no secrets".into()),
            SecretRef::Env(name) => self
                .variable(name)
                .and_then(|value| value.ok_or("it is not set".into())),
            SecretRef::File(file) => of_file(file),
            SecretRef::Credential(name) => match env::var_os("CREDENTIALS_DIRECTORY") {
                Some(dir) => of_file(&Path::new(&dir).join(name)),
                None => {
                    Err("systemd passed no credentials; add LoadCredential= to the unit".into())
                }
            },
        };
        Secret::new(
            source.clone(),
            value.and_then(|text| {
                if text.is_empty() {
                    Err("it is empty".into())
                } else {
                    Ok(text)
                }
            }),
        )
    }

    fn variable(&self, name: &str) -> Result<Option<String>, String> {
        match (
            env::var(name).ok().filter(|value| !value.is_empty()),
            &self.dotenv,
        ) {
            (Some(value), _) => Ok(Some(value)),
            (None, Ok(dotenv)) => Ok(dotenv.get(name).cloned()),
            (None, Err(why)) => Err(format!("it is not set, and {why}")),
        }
    }

    /// Those of `names` that are set, as references.
    pub fn present(&self, names: &[String]) -> BTreeMap<String, TextOrSecret> {
        let absent = |name: &str| {
            self.variable(name)
                .is_ok_and(|value| value.is_none_or(|value| value.is_empty()))
        };
        let names = names.iter().filter(|name| !(self.wanted && absent(name)));
        names
            .map(|name| {
                (
                    name.clone(),
                    TextOrSecret::Secret(SecretRef::Env(name.clone())),
                )
            })
            .collect()
    }

    /// A table of variables or headers, with `{state}` filled in.
    pub fn table(
        &mut self,
        table: &BTreeMap<String, TextOrSecret>,
        home: &Path,
    ) -> BTreeMap<String, Text> {
        let mut text = |value: &TextOrSecret| match value {
            TextOrSecret::Text(text) => Text::Plain(with_state(text, home)),
            TextOrSecret::Secret(SecretRef::File(file)) => Text::Secret(self.read(
                &SecretRef::File(with_state(&file.to_string_lossy(), home).into()),
            )),
            TextOrSecret::Secret(source) => Text::Secret(self.read(source)),
        };
        table
            .iter()
            .map(|(name, value)| (name.clone(), text(value)))
            .collect()
    }
}

pub fn with_state(text: &str, home: &Path) -> String {
    text.replace("{state}", &home.to_string_lossy())
}
