//! Checks the keys of one model.

use jiff::{Timestamp, tz::TimeZone};

use crate::{
    config::{
        catalogue::Retirement,
        key,
        problem::Problems,
        types::{self, Config},
    },
    wire::{Api, Effort},
};

const RETIREMENT_NOTICE_DAYS: i32 = 60;

/// The keys of a request that `extra` may not set, as dotted paths.
struct ReservedKeys {
    paths: &'static str,
    reason: &'static str,
    fix: &'static str,
}

const RESERVED_KEYS: [ReservedKeys; 6] = [
    ReservedKeys {
        paths: "model messages input system instructions tools tool_choice functions function_call
            stream stream_options include n",
        reason: "nonnaclaw decides this for each request",
        fix: "remove it",
    },
    ReservedKeys {
        paths: "store previous_response_id conversation thread prompt background background_options
            context_management",
        reason: "the conversation is kept here, and not at the provider",
        fix: "remove it",
    },
    ReservedKeys {
        paths: "mcp_servers container web_search_options",
        reason: "this would let the provider reach the web, whatever a group's `network` is",
        fix: "remove it",
    },
    ReservedKeys {
        paths: "models fallbacks",
        reason: "this would show a group's text to models that the config does not declare",
        fix: "declare them, and name them in `fallback`",
    },
    ReservedKeys {
        paths: "max_tokens max_completion_tokens max_output_tokens options.num_predict",
        reason: "nonnaclaw sets the output limit",
        fix: "set the model's `max_output_tokens`",
    },
    ReservedKeys {
        paths: "options.num_ctx",
        reason: "nonnaclaw sets the context window",
        fix: "set the model's `context_tokens`",
    },
];

pub fn check_keys(config: &Config, name: &str, keys: &types::Model, problems: &mut Problems) {
    check_fallbacks(config, name, keys, problems);
    check_extra(name, keys, problems);
    check_effort(name, keys, problems);
    if keys.silence_timeout.is_some_and(|span| span.0.is_zero()) {
        let key = ["models", name, "silence_timeout"];
        problems
            .error(&key, "every request would time out at once")
            .fix("write a duration such as \"2m\"");
    }
}

pub fn warn_of_retirement(
    name: &str,
    retirement: &Retirement,
    now: Timestamp,
    problems: &mut Problems,
) {
    let Retirement { date, successor } = retirement;
    let today = TimeZone::UTC.to_datetime(now).date();
    let message = match (*date - today).get_days() {
        ..=0 => format!("its vendor retired this model on {date}"),
        1..=RETIREMENT_NOTICE_DAYS => format!("its vendor retires this model on {date}"),
        _ => return,
    };
    problems
        .warn(&["models", name, "model"], message)
        .fix(format!("name its successor, \"{successor}\""));
}

fn check_fallbacks(config: &Config, name: &str, keys: &types::Model, problems: &mut Problems) {
    for (index, fallback) in keys.fallback.iter().enumerate() {
        let key = ["models", name, "fallback", &index.to_string()];
        if !config.models.contains_key(fallback) {
            problems.undeclared(&key, "model", fallback, config.models.keys());
        } else if &**fallback == name {
            problems
                .error(&key, "a model cannot be its own fallback")
                .fix("name another model");
        } else if keys.fallback[..index].contains(fallback) {
            problems
                .error(&key, format!("`{fallback}` is already in this list"))
                .fix("name it once");
        }
    }
}

fn check_extra(name: &str, keys: &types::Model, problems: &mut Problems) {
    for reserved in &RESERVED_KEYS {
        for path in reserved.paths.split_whitespace() {
            let value = match path.split_once('.') {
                Some((table, inner)) => keys.extra.get(table).and_then(|table| table.get(inner)),
                None => keys.extra.get(path),
            };
            if value.is_some_and(|value| !value.is_null()) {
                let parts: Vec<_> = path.split('.').collect();
                let key = key::join(&["models", name, "extra"], &parts);
                problems
                    .error(&key, reserved.reason)
                    .fix(reserved.fix)
                    .point_at_name();
            }
        }
    }
}

fn check_effort(name: &str, keys: &types::Model, problems: &mut Problems) {
    let Some(effort) = keys.effort else { return };
    let nearest = match (keys.api, effort) {
        (Api::Anthropic, Effort::None | Effort::Minimal) | (Api::Ollama, Effort::Minimal) => {
            Effort::Low
        }
        (Api::Ollama, Effort::Xhigh) => Effort::High,
        _ => return,
    };
    let message = format!("the \"{}\" API has no effort \"{effort}\"", keys.api);
    problems
        .error(&["models", name, "effort"], message)
        .fix(format!("write \"{nearest}\", which is the nearest"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_starts_sixty_days_before_a_model_retires() {
        let retirement = Retirement {
            date: jiff::civil::date(2027, 4, 1),
            successor: "next".into(),
        };
        let warning_at = |now: &str| {
            let mut problems = Problems::default();
            warn_of_retirement("a", &retirement, now.parse().unwrap(), &mut problems);
            let warning = problems.into_root_causes().next();
            warning.map(|warning| warning.message).unwrap_or_default()
        };
        assert_eq!(warning_at("2027-01-30T23:59:59Z"), "");
        assert!(warning_at("2027-01-31T00:00:00Z").ends_with("retires this model on 2027-04-01"));
        assert!(warning_at("2027-04-01T00:00:00Z").ends_with("retired this model on 2027-04-01"));
    }
}
