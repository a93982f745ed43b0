//! Reads the secrets that references name.

use std::{
    collections::{BTreeMap, HashMap},
    env,
    path::{Path, PathBuf},
};

use crate::config::{
    desired::Text,
    layers::read_text,
    paths::{expand_state, expand_state_in_path},
    secret::Secret,
    source::Source,
    types::{SecretRef, TextOrSecret},
};

const NO_CREDENTIALS: &str = "this process has no credentials. Only the service gets them, with \
                              LoadCredential= in its unit, and it runs only the skills that a group uses";

/// A table of variables or headers, as it is written.
pub type TextTable = BTreeMap<String, TextOrSecret>;

pub struct SecretReader {
    /// If false, nothing is read, and each secret holds an error.
    enabled: bool,
    /// The variables of `daemon.env_file`, or why they could not be read.
    env_file_variables: Result<HashMap<String, String>, String>,
    files: Vec<PathBuf>,
}

impl SecretReader {
    pub fn new(source: &Source, env_file: Option<&Path>) -> Self {
        let enabled = source.read_secrets;
        let env_file_variables = match env_file {
            Some(file) if enabled => read_env_file(file),
            _ => Ok(HashMap::new()),
        };
        Self {
            enabled,
            env_file_variables,
            files: env_file.into_iter().map(Into::into).collect(),
        }
    }

    /// The .env file and the file of each secret, whether or not they could be read.
    pub fn into_files(self) -> Vec<PathBuf> {
        self.files
    }

    pub fn read(&mut self, reference: &SecretRef) -> Secret {
        if let SecretRef::File(file) = reference {
            self.files.push(file.clone());
        }
        Secret::new(reference.clone(), self.read_value(reference))
    }

    /// Reads each secret in a table, and replaces `{state}` with `home`.
    pub fn read_table(&mut self, table: &TextTable, home: &Path) -> BTreeMap<String, Text> {
        let mut resolved = BTreeMap::new();
        for (name, value) in table {
            let text = match value {
                TextOrSecret::Text(text) => Text::Plain(expand_state(text, home)),
                TextOrSecret::Secret(SecretRef::File(file)) => {
                    let file = expand_state_in_path(file, home);
                    Text::Secret(self.read(&SecretRef::File(file)))
                }
                TextOrSecret::Secret(reference) => Text::Secret(self.read(reference)),
            };
            resolved.insert(name.clone(), text);
        }
        resolved
    }

    /// A reference to each of these variables, except for those that are known to be unset.
    pub fn references_if_set(&self, names: &[String]) -> TextTable {
        let mut references = TextTable::new();
        for name in names {
            if !self.is_known_to_be_unset(name) {
                let reference = SecretRef::Env(name.clone());
                references.insert(name.clone(), TextOrSecret::Secret(reference));
            }
        }
        references
    }

    fn is_known_to_be_unset(&self, name: &str) -> bool {
        if !self.enabled {
            return false;
        }
        match self.variable(name) {
            Ok(Some(value)) => value.is_empty(),
            Ok(None) => true,
            Err(_) => false,
        }
    }

    fn read_value(&self, reference: &SecretRef) -> Result<String, String> {
        if !self.enabled {
            return Err("this command reads no secrets".into());
        }
        let value = match reference {
            SecretRef::Env(name) => self.variable(name)?.ok_or("it is not set")?,
            SecretRef::File(file) => read_secret_file(file)?,
            SecretRef::Credential(name) => {
                let dir = env::var_os("CREDENTIALS_DIRECTORY").ok_or(NO_CREDENTIALS)?;
                read_secret_file(&Path::new(&dir).join(name))?
            }
        };
        if value.is_empty() {
            return Err("it is empty".into());
        }
        Ok(value)
    }

    /// Looks in the real environment first, and then in the .env file.
    fn variable(&self, name: &str) -> Result<Option<String>, String> {
        if let Ok(value) = env::var(name)
            && !value.is_empty()
        {
            return Ok(Some(value));
        }
        match &self.env_file_variables {
            Ok(variables) => Ok(variables.get(name).cloned()),
            Err(reason) => Err(format!("it is not set, and {reason}")),
        }
    }
}

fn read_env_file(file: &Path) -> Result<HashMap<String, String>, String> {
    let name = file.display();
    let text = read_text(file).map_err(|error| format!("{name} cannot be read: {error}"))?;
    let variables: Result<_, _> = dotenvy::from_read_iter(text.as_bytes()).collect();
    // The parser's own error is not shown, because it quotes the line with its secret.
    variables.map_err(|_| format!("{name} has a line that is not NAME=VALUE"))
}

fn read_secret_file(file: &Path) -> Result<String, String> {
    let text = read_text(file).map_err(|error| error.to_string())?;
    Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
}
