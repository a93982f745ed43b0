//! An image in a conversation. Its bytes are kept in a file in the sandbox's `HOME`, so that the
//! conversation that the host stores stays small.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    agent::{file, image::Image, replace::replace},
    wire::paths,
};

const FOLDER: &str = ".nonnaclaw/images";

#[derive(Clone, Serialize, Deserialize)]
pub struct Picture {
    file: String,
    /// The models that are not shown it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_by: Vec<String>,
    #[serde(skip)]
    pub image: Image,
    #[serde(skip)]
    is_saved: bool,
}

impl From<Image> for Picture {
    fn from(image: Image) -> Self {
        Self {
            file: Uuid::new_v4().to_string(),
            refused_by: Vec::new(),
            image,
            is_saved: false,
        }
    }
}

impl Picture {
    pub fn path_in_home(&self) -> PathBuf {
        Path::new(FOLDER).join(&self.file)
    }

    pub fn load(&mut self) -> anyhow::Result<()> {
        self.image = Image::read(&folder().join(&self.file))?;
        self.is_saved = true;
        Ok(())
    }

    pub fn save(&self) -> io::Result<()> {
        if self.is_saved {
            return Ok(());
        }
        fs::create_dir_all(folder())?;
        replace(&folder().join(&self.file), &self.image.bytes())
    }
}

/// Deletes the files of all pictures but these.
pub fn keep_only<'a>(pictures: impl Iterator<Item = &'a Picture>) {
    let kept: HashSet<_> = pictures
        .map(|picture| folder().join(&picture.file))
        .collect();
    for entry in file::entries(&folder()) {
        if !kept.contains(&entry.path()) {
            // A file that stays costs only its room, and the next turn tries again.
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn folder() -> PathBuf {
    Path::new(paths::HOME).join(FOLDER)
}
