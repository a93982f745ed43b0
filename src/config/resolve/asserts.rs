//! `[asserts]`. No server is asked, so a glob is taken to grant every tool that it could match.

use super::{Resolver, group::Groups};
use crate::{
    config::{
        desired::{Group, Scope},
        key::{
            Key, {self},
        },
        types::{Assert, Never},
    },
    domain::names::{fits, is_glob},
    policy::{address::Network, scope::Policy},
};

/// One item of `never.tools`, `never.unapproved` or `never.unpinned`.
struct Ban<'a> {
    skill: &'a str,
    tool: &'a str,
    unless: Unless<'a>,
}

enum Unless<'a> {
    Nothing,
    Approved,
    Pinned(&'a str),
}

impl Resolver<'_> {
    /// `newcomer` is any group that `[registration]` would make.
    pub(super) fn check_asserts(&mut self, groups: &Groups, newcomer: Option<&Group>) {
        for (name, assert) in &self.config.asserts {
            self.check_group_names(name, assert);
            let bans = self.bans(name, &assert.never);
            let named = |group: &&Group| {
                assert
                    .groups
                    .iter()
                    .any(|pattern| fits(pattern, &group.name))
            };
            let covered = groups.values().map(|group| &**group).filter(named);
            let covered = covered.filter(|group| !assert.except.contains(&group.name));
            for group in covered
                .chain(newcomer.filter(|_| assert.groups.iter().any(|pattern| pattern == "*")))
            {
                for (setting, what) in breaches(group, &assert.never, &bans) {
                    let who = if group.registered {
                        "a registered group".into()
                    } else {
                        format!("`{}`", group.name)
                    };
                    let why = assert
                        .description
                        .as_ref()
                        .map(|why| format!(" ({why})"))
                        .unwrap_or_default();
                    self.problems
                        .error(
                            &self.granting(group, setting),
                            format!("this breaks the assert `{name}`{why}: {who} {what}"),
                        )
                        .fix(format!("take that away, or change [asserts.{name}]"));
                }
            }
        }
    }

    /// The key from which a group has a setting.
    fn granting(&self, group: &Group, setting: &str) -> Key {
        let own = self
            .config
            .groups
            .get(&group.name)
            .map(|keys| &keys.settings)
            .is_some_and(|own| match setting {
                "scopes" => own.scopes.is_some(),
                "network" => own.network.is_some(),
                "mounts" => own.mounts.is_some(),
                _ => true,
            });
        match (group.registered, own) {
            (true, _) => key::of(&["registration", setting]),
            (false, true) => key::of(&["groups", &group.name, setting]),
            (false, false) => key::of(&["defaults", setting]),
        }
    }

    /// A misspelt name would make the assert hold of nobody.
    fn check_group_names(&mut self, name: &str, assert: &Assert) {
        let declared = &self.config.groups;
        let lists = [
            ("groups", assert.groups.clone()),
            (
                "except",
                assert.except.iter().map(|n| n.to_string()).collect(),
            ),
        ];
        for (list, patterns) in lists {
            for (at, pattern) in patterns.iter().enumerate() {
                if pattern != "*" && !declared.keys().any(|group| fits(pattern, group)) {
                    self.problems.dangling(
                        &["asserts", name, list, &at.to_string()],
                        "group",
                        pattern,
                        declared.keys(),
                    );
                }
            }
        }
        if assert.groups.is_empty() {
            self.problems
                .error(&["asserts", name, "groups"], "the assert covers no group")
                .fix("remove this key for all");
        }
        if assert.never == Never::default() {
            self.problems
                .error(&["asserts", name, "never"], "the assert forbids nothing")
                .fix("add such as `never.web = true`");
        }
    }

    fn bans<'a>(&mut self, name: &str, never: &'a Never) -> Vec<Ban<'a>> {
        let mut bans = vec![];
        for (list, items) in [
            ("tools", &never.tools),
            ("unapproved", &never.unapproved),
            ("unpinned", &never.unpinned),
        ] {
            for (at, item) in items.iter().enumerate() {
                let key = ["asserts", name, "never", list, &at.to_string()];
                let parts: Vec<_> = item.split(':').collect();
                let sound = parts
                    .iter()
                    .all(|part| !part.is_empty() && glob::Pattern::new(part).is_ok());
                let ban = match (list, &parts[..]) {
                    ("tools", &[skill, tool]) if sound => Ban {
                        skill,
                        tool,
                        unless: Unless::Nothing,
                    },
                    ("unapproved", &[skill, tool]) if sound => Ban {
                        skill,
                        tool,
                        unless: Unless::Approved,
                    },
                    ("unpinned", &[skill, tool, arg]) if sound && !is_glob(arg) => Ban {
                        skill,
                        tool,
                        unless: Unless::Pinned(arg),
                    },
                    _ => {
                        let form = if list == "unpinned" {
                            "skill:tool:argument"
                        } else {
                            "skill:tool"
                        };
                        self.problems
                            .error(&key, format!("this is not of the form \"{form}\""))
                            .fix("write * for any skill or tool");
                        continue;
                    }
                };
                if ban.skill != "*"
                    && !self
                        .config
                        .skills
                        .keys()
                        .any(|skill| fits(ban.skill, skill))
                {
                    self.problems
                        .dangling(&key, "skill", ban.skill, self.config.skills.keys());
                }
                bans.push(ban);
            }
        }
        bans
    }
}

/// Each setting of the group that breaks `never`, and how.
fn breaches(group: &Group, never: &Never, bans: &[Ban]) -> Vec<(&'static str, String)> {
    let mut found = vec![];
    found.extend((never.admin && group.admin).then(|| ("admin", "is admin".into())));
    found.extend(
        (never.web && group.network != Network::None)
            .then(|| ("network", "reaches the web".into())),
    );
    let writable = group
        .mounts
        .iter()
        .filter(|mount| never.writable_mount && mount.write);
    found.extend(writable.map(|mount| ("mounts", format!("can write {}", mount.host.display()))));
    for (name, scope) in &group.scopes {
        let calls = bans.iter().flat_map(|ban| ban.broken_by(scope));
        found.extend(calls.map(|call| {
            (
                "scopes",
                format!("can call {call} through the scope `{name}`"),
            )
        }));
    }
    found
}

impl Ban<'_> {
    fn broken_by(&self, scope: &Scope) -> Vec<String> {
        let policy = &scope.policy;
        let granted: Vec<&String> = match &policy.ceiling {
            _ if !fits(self.skill, &scope.skill) => vec![],
            Some(ceiling) => ceiling.keys().filter(|tool| policy.reaches(tool)).collect(),
            None => policy.tools.iter().collect(),
        };
        let broken = granted
            .into_iter()
            .filter(|granted| overlap(granted, self.tool))
            .filter_map(|granted| {
                // When either side names one tool, that tool's own terms count. A glob has only the scope's.
                let tool = if is_glob(granted) && !is_glob(self.tool) {
                    self.tool
                } else {
                    granted
                };
                let how = match self.unless {
                    _ if policy.reserved.iter().any(|reserved| reserved == tool) => return None,
                    Unless::Approved if policy.rules.get(tool).is_some_and(|rule| rule.approve) => {
                        return None;
                    }
                    Unless::Pinned(argument) if !is_free(policy, tool, argument) => return None,
                    Unless::Nothing => String::new(),
                    Unless::Approved => " without approval".into(),
                    Unless::Pinned(argument) => format!(" with any `{argument}`"),
                };
                Some(format!("`{}:{tool}`{how}", scope.skill))
            });
        broken.collect()
    }
}

/// Whether the caller chooses any part of an argument.
fn is_free(policy: &Policy, tool: &str, argument: &str) -> bool {
    let within = |outer: &str, inner: &str| {
        inner
            .strip_prefix(outer)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let pinned = policy.pins_of(tool).0.keys().any(|path| {
        within(&path.join("."), argument) && !path.iter().any(|part| part.contains('.'))
    });
    let lists = [
        policy.rules.get(tool).and_then(|r| r.args.as_ref()),
        policy.ceiling_of(tool).and_then(|c| c.args.as_ref()),
    ];
    !pinned
        && lists.iter().flatten().all(|list| {
            list.iter()
                .any(|item| within(item, argument) || within(argument, item))
        })
}

/// Whether some name may fit both. Two globs are apart only if they start or end differently.
fn overlap(one: &str, other: &str) -> bool {
    if !is_glob(one) || !is_glob(other) {
        return fits(one, other) && !is_glob(other) || fits(other, one) && !is_glob(one);
    }
    let [a, b] = [one, other].map(|glob| glob.split(['*', '?', '[']).next().unwrap_or_default());
    let [y, z] = [one, other].map(|glob| glob.rsplit(['*', '?', ']']).next().unwrap_or_default());
    (a.starts_with(b) || b.starts_with(a)) && (y.ends_with(z) || z.ends_with(y))
}
