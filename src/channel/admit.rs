//! Decides what a new message is to its group, and stores it.

use anyhow::Result;

use super::{item::Item, sift::Sifted};
use crate::{
    config::desired::{Channel, Group},
    domain::{
        names::ChatId,
        text::{clip, mentions},
        time::{millis, now},
    },
    policy::command,
    store::{
        Db,
        inbox::{Body, Kind, MAX_TEXT, Message},
    },
};

/// Whether the group could take this message at all, and so whether its files are worth fetching.
pub fn may_admit(channel: &Channel, group: &Group, chat: &ChatId, item: &Item) -> bool {
    !is_ours(channel, item)
        && (!group.admin || group.may_start(&ChatId::new(chat.skill(), &item.sender())))
}

/// On a shared account, what the owner types is `own` too, and only the prefix tells us apart.
fn is_ours(channel: &Channel, item: &Item) -> bool {
    match &channel.prefix {
        Some(prefix) => {
            item.own() != Some(false)
                && item
                    .string("text")
                    .is_some_and(|text| text.trim_start().starts_with(prefix.trim()))
        }
        None => item.own() == Some(true),
    }
}

/// Services drop punctuation and change markup, but they do not change a "?" into a "!".
fn is_echo(heard: &str, sent: &str) -> bool {
    let plain = |text: &str| text.replace(|c: char| c.is_whitespace() || "*_~`\\".contains(c), "");
    let (heard, sent) = (plain(heard), plain(sent));
    let mut rest = sent.chars();
    let words = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
    heard == sent
        || (!words(&heard).is_empty()
            && words(&heard) == words(&sent)
            && heard.chars().all(|c| rest.any(|other| other == c)))
}

/// Stores the message if the group takes it, and says as what. `looked` is when its feed was last read.
pub fn admit(
    db: &Db,
    channel: &Channel,
    group: &Group,
    sifted: &Sifted,
    files: &[String],
    looked: i64,
) -> Result<Option<Kind>> {
    let Sifted { item, chat, .. } = sifted;
    let (text, sender) = (item.string("text").unwrap_or_default(), item.sender());
    let time = item.time.unwrap_or_else(now).min(now());
    let written = item.time.map_or(looked, |_| time)..=time;
    let echo =
        item.own() != Some(false) && db.claim_echo(chat, written, |sent| is_echo(&text, sent))?;
    let dropped = echo
        || !may_admit(channel, group, chat, item)
        || (text.trim().is_empty() && files.is_empty());
    let reply = item.reply().filter(|_| !dropped);
    db.touch_chat(
        chat,
        item.string("chat_name").as_deref(),
        time,
        reply.as_deref(),
    )?;
    if dropped {
        return Ok(None);
    }
    let following = || {
        let Some(window) = group.follow_up else {
            return anyhow::Ok(false);
        };
        Ok(db
            .last_answered(chat, &sender)?
            .is_some_and(|answered| time - answered.as_millisecond() <= millis(window)))
    };
    let allowed = group.may_start(&ChatId::new(chat.skill(), &sender));
    let kind = match command::parse(&text, group.trigger.as_deref()) {
        Some(_) if allowed => Kind::Command,
        Some(_) => return Ok(None),
        None if allowed
            && (group
                .trigger
                .as_ref()
                .is_none_or(|word| mentions(&text, word))
                || following()?) =>
        {
            Kind::Turn
        }
        None => Kind::Context,
    };
    let name = item.string("name").map(|name| clip(&name, 200));
    let body = Body {
        text: clip(&text, MAX_TEXT),
        name,
        files: files.into(),
        reply,
        ..Body::default()
    };
    db.receive(
        kind,
        &Message {
            group: group.name.clone(),
            chat: chat.clone(),
            task: None,
            sender,
            time: crate::domain::time::timestamp(time),
            body,
        },
    )?;
    Ok(Some(kind))
}

#[cfg(test)]
mod tests {
    use super::is_echo;

    #[test]
    fn an_echo_may_lose_punctuation_but_an_answer_is_no_echo() {
        assert!(is_echo("Dont forget, Pia", "*Don't* forget, @Pia!") && is_echo("👍", "👍 "));
        assert!(
            !is_echo("Pizza!", "Pizza?")
                && !is_echo("👍", "👍👎")
                && !is_echo("Pizza", "Pizza, or not?")
        );
    }
}
