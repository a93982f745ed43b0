//! Lists the models that may see a group's text, each with the reason why.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    desired::{Group, Model, Schedule},
    key::{self, Key},
};
use crate::domain::names::Name;

/// One way in which a model may be asked.
pub struct ModelUse<'a> {
    pub model: &'a Model,
    /// The schedule that it is asked for. Absent for the group's own turns.
    pub schedule: Option<&'a str>,
    /// The model that is asked first.
    first: &'a Model,
    /// Its index in the `fallback` of `first`. Absent if it is `first`.
    fallback_index: Option<usize>,
}

impl ModelUse<'_> {
    /// The model's name under `[models]`.
    pub fn id(&self) -> &str {
        &self.model.for_sandbox.id
    }

    pub fn is_fallback(&self) -> bool {
        self.fallback_index.is_some()
    }

    /// When it is asked, as the end of a sentence. It is empty for the group's own model.
    pub fn condition(&self) -> String {
        let mut text = String::new();
        if self.is_fallback() {
            text += " as a fallback";
        }
        if let Some(schedule) = self.schedule {
            text += &format!(" in the schedule {schedule}");
        }
        text
    }

    /// The keys outside the group that lead to the model. The last of them names it.
    pub fn keys(&self) -> Vec<Key> {
        let mut keys = Vec::new();
        if let Some(schedule) = self.schedule {
            keys.push(key::of(&["schedules", schedule, "model"]));
        }
        if let Some(index) = self.fallback_index {
            let first = &self.first.for_sandbox.id;
            keys.push(key::of(&["models", first, "fallback", &index.to_string()]));
        }
        keys
    }
}

/// The group's own model, and its fallbacks.
pub fn of_group(group: &Group) -> impl Iterator<Item = ModelUse<'_>> {
    group
        .model
        .iter()
        .flat_map(|model| starting_with(model, None))
}

/// The model that a schedule names, and its fallbacks.
pub fn of_schedule<'a>(
    name: &'a str,
    schedule: &'a Schedule,
) -> impl Iterator<Item = ModelUse<'a>> {
    let model = schedule.model.iter();
    model.flat_map(move |model| starting_with(model, Some(name)))
}

/// The models of a group, and then those of its schedules. A registered group has no schedule.
pub fn with_schedules<'a>(
    group: &'a Group,
    schedules: &'a BTreeMap<Name, Arc<Schedule>>,
) -> impl Iterator<Item = ModelUse<'a>> {
    let of_schedules = schedules
        .iter()
        .filter(|(_, schedule)| !group.registered && schedule.group == group.name)
        .flat_map(|(name, schedule)| of_schedule(name, schedule));
    of_group(group).chain(of_schedules)
}

fn starting_with<'a>(
    first: &'a Arc<Model>,
    schedule: Option<&'a str>,
) -> impl Iterator<Item = ModelUse<'a>> {
    let models = first.with_fallbacks().enumerate();
    models.map(move |(position, model)| ModelUse {
        model,
        schedule,
        first,
        fallback_index: position.checked_sub(1),
    })
}
