//! The names and labels of containers.

use crate::domain::{
    ids::{digest, random_id},
    owner::Owner,
    state_dir::StateDir,
};

const NAME_PREFIX: &str = "nonnaclaw-";
const INSTANCE_DIGITS_IN_NAME: usize = 10;
const RANDOM_DIGITS_IN_NAME: usize = 8;

const INSTANCE_LABEL: &str = "nonnaclaw.instance";
const GROUP_LABEL: &str = "nonnaclaw.group";
const SKILL_LABEL: &str = "nonnaclaw.skill";

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Label<'a> {
    pub key: &'static str,
    pub value: &'a str,
}

/// Identifies one installation by its state directory. It is in the name and the labels of each of
/// our containers, so that another installation's are never touched.
pub struct Instance(String);

impl Instance {
    pub fn new(state_dir: &StateDir) -> Self {
        let path = state_dir.path();
        let real_path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        Self(digest(real_path.as_os_str().as_encoded_bytes()))
    }

    /// The label that all our containers have.
    pub fn label(&self) -> Label<'_> {
        Label {
            key: INSTANCE_LABEL,
            value: &self.0,
        }
    }

    pub fn labels_for<'a>(&'a self, owner: &'a Owner) -> [Label<'a>; 2] {
        let key = match owner {
            Owner::Group(_) => GROUP_LABEL,
            Owner::Skill(_) => SKILL_LABEL,
        };
        let value = owner.name();
        [self.label(), Label { key, value }]
    }

    pub fn new_container_name(&self, owner: &Owner) -> String {
        // No group has a dot in its name, so a skill's container cannot be taken for a group's.
        let kind = match owner {
            Owner::Group(_) => "",
            Owner::Skill(_) => "skill.",
        };
        let name = owner.name();
        let marker = self.name_marker();
        let random = &random_id()[..RANDOM_DIGITS_IN_NAME];
        format!("{NAME_PREFIX}{kind}{name}-{marker}{random}")
    }

    /// The text that is part of the names of all our containers.
    pub fn name_marker(&self) -> String {
        format!("{}.", &self.0[..INSTANCE_DIGITS_IN_NAME])
    }
}

/// Whether `text` is the name of one of this program's containers, with `part` in it.
pub fn is_container_name_with(text: &str, part: &str) -> bool {
    text.starts_with(NAME_PREFIX) && text.contains(part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_and_a_skill_of_one_name_get_different_names_and_labels() {
        let instance = Instance("0123456789abcdef01234567".into());
        let cases = [
            (
                Owner::Group("notes".parse().unwrap()),
                "nonnaclaw-notes-0123456789.",
                "nonnaclaw.group",
            ),
            (
                Owner::Skill("notes".parse().unwrap()),
                "nonnaclaw-skill.notes-0123456789.",
                "nonnaclaw.skill",
            ),
        ];
        for (owner, start, key) in cases {
            let name = instance.new_container_name(&owner);
            assert_eq!(name.strip_prefix(start).map(str::len), Some(8), "{name}");
            assert!(is_container_name_with(&name, &instance.name_marker()));
            let value = "notes";
            assert_eq!(
                instance.labels_for(&owner),
                [instance.label(), Label { key, value }]
            );
        }
    }
}
