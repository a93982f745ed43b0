//! Ends a loop with a program that writes as slowly as a person.
//!
//! Most services mark such a program as a bot. Otherwise it gives itself away in one of two ways. It
//! never writes unless someone else has just written, or it always takes the same time to answer. A
//! person who is mistaken for one writes again without an answer, and is then answered. Talk that
//! goes on without our replies is no loop with us.

use std::time::Duration;

use anyhow::Result;

use super::breaker::Admission;
use crate::{
    domain::{names::ChatId, time::TimeExt},
    store::{Db, Store, inbox::InboxRow, passages::Passage},
};

const NOTICE: &str = "I may be answering a program, so I will stop here. If you are a person, \
                      send two messages in a row, and I will go on.";

const BOT_NOTICE: &str = "Only bots have written here for a while, so I will stop answering them \
                          until a person writes.";

/// With the notice, and with a reminder that began the loop, that makes ten.
const MAX_REPLIES: usize = 8;

/// How many of a chat's latest messages are looked at.
const TALK_LENGTH: u32 = 200;

/// A message that comes later than this after the one before it is no answer to that.
const ANSWER_WINDOW: Duration = Duration::from_hours(1);

/// While bots go on among themselves, their chat is told this often that they are not answered.
const BOT_NOTICE_INTERVAL: Duration = Duration::from_hours(24);

/// Delays are regular if they differ by no more than this, or by a tenth of the longest.
const JITTER: Duration = Duration::from_secs(1);

pub async fn admit(store: &Store, row: &InboxRow) -> Admission {
    let message = &row.message;
    let is_new = row.deferral.not_before.is_none();
    if message.task.is_some() || message.chat.is_terminal() || !is_new {
        return Admission::Start;
    }
    let group = message.group.clone();
    let chat = message.chat.clone();
    let sender = message.sender.clone();
    let is_from_bot = message.body.is_from_bot;
    let decided = store.run_unsynced(move |db| {
        let talk = db.latest_talk(&group, &chat, TALK_LENGTH)?;
        if is_from_bot {
            let among_bots = since_last_person(db, latest_run(&talk))?;
            let was_flood_reported = is_flood(among_bots) && had_bot_notice_lately(db, &chat)?;
            return Ok(decide_for_bot(among_bots, was_flood_reported));
        }
        Ok(decide(&talk, &sender))
    });
    decided.await.unwrap_or(Admission::Start)
}

/// The messages since the last long silence.
fn latest_run(talk: &[Passage]) -> &[Passage] {
    let mut runs = talk.chunk_by(|earlier, later| delay(earlier, later) < ANSWER_WINDOW);
    runs.next_back().unwrap_or_default()
}

fn since_last_person<'a>(db: &Db, talk: &'a [Passage]) -> Result<&'a [Passage]> {
    for (position, passage) in talk.iter().enumerate().rev() {
        if let Some(message) = passage.message.filter(|_| !is_ours(passage))
            && !db.is_from_bot(message)?
        {
            return Ok(&talk[position + 1..]);
        }
    }
    Ok(talk)
}

fn had_bot_notice_lately(db: &Db, chat: &ChatId) -> Result<bool> {
    let said = db.recently_said(chat, db.now().minus(BOT_NOTICE_INTERVAL))?;
    Ok(said.iter().any(|text| text.contains(BOT_NOTICE)))
}

/// Bots that write this much push our replies and the notice out of what is looked at.
fn is_flood(among_bots: &[Passage]) -> bool {
    among_bots.len() >= TALK_LENGTH as usize
}

/// `talk` has only messages of bots and of ours.
fn decide_for_bot(talk: &[Passage], was_flood_reported: bool) -> Admission {
    if talk.iter().any(is_bot_notice) || was_flood_reported {
        return Admission::KeepAsContext { notice: None };
    }
    let ours = talk.iter().filter(|message| is_ours(message)).count();
    // A reminder is no reply. Each reply needs a message of a bot, besides the one that waits now.
    let replies = ours.min((talk.len() - ours).saturating_sub(1));
    if is_flood(talk) || replies >= MAX_REPLIES {
        let notice = Some(BOT_NOTICE);
        return Admission::KeepAsContext { notice };
    }
    Admission::Start
}

/// `talk` is oldest first, and includes the message of `sender` that is to be answered.
fn decide(talk: &[Passage], sender: &str) -> Admission {
    // A loop with marked bots that has been ended does not count against whoever writes next.
    let run = latest_run(talk)
        .rsplit(is_bot_notice)
        .next()
        .unwrap_or_default();
    let people = people_in(talk);
    let is_person = |sender: &str| people.contains(&sender);

    if let Some(last_reply) = run.iter().rposition(is_ours)
        && run[last_reply].text == NOTICE
    {
        let was_stopped = run[..last_reply].last().and_then(sender_of) == Some(sender);
        let has_gone_on = (last_reply..run.len()).any(|position| writes_again(run, position));
        if (was_stopped || !is_person(sender)) && !has_gone_on {
            return Admission::KeepAsContext { notice: None };
        }
        return Admission::Start;
    }

    let is_outside_loop = |&position: &usize| {
        sender_of(&run[position]).is_some_and(is_person) || writes_again(run, position)
    };
    let last_outside = (0..run.len()).rfind(is_outside_loop);
    let possible_loop = &run[last_outside.map_or(0, |position| position + 1)..];
    let replies = count_replies_to_repeaters(possible_loop);
    if (replies >= MAX_REPLIES && !is_person(sender)) || has_regular_delays(run) {
        let notice = Some(NOTICE);
        return Admission::KeepAsContext { notice };
    }
    Admission::Start
}

/// Whether the sender at `position` has written before, with no reply of ours since.
fn writes_again(talk: &[Passage], position: usize) -> bool {
    let earlier = talk[..position].iter().rev();
    let mut unanswered = earlier.take_while(|message| !is_ours(message));
    unanswered.any(|message| message.sender == talk[position].sender)
}

/// Newcomers who each ask once are no loop, however many they are.
fn count_replies_to_repeaters(talk: &[Passage]) -> usize {
    let is_repeater = |message: &Passage| {
        let of_sender = talk.iter().filter(|other| other.sender == message.sender);
        !is_ours(message) && of_sender.count() > 1
    };
    let is_counted = |pair: &&[Passage]| is_repeater(&pair[0]) && is_ours(&pair[1]);
    talk.windows(2).filter(is_counted).count()
}

/// Those who have written without being prompted.
fn people_in(talk: &[Passage]) -> Vec<&str> {
    let is_whole = talk.len() < TALK_LENGTH as usize;
    let opening = talk.first().filter(|_| is_whole);
    let pairs = talk.windows(2).filter(|pair| is_unprompted(pair));
    let unprompted = opening.into_iter().chain(pairs.map(|pair| &pair[1]));
    unprompted.filter_map(sender_of).collect()
}

/// Whether the second of two messages follows a silence, or one of the same sender.
fn is_unprompted(pair: &[Passage]) -> bool {
    let follows_own = !is_ours(&pair[1]) && pair[0].sender == pair[1].sender;
    follows_own || delay(&pair[0], &pair[1]) >= ANSWER_WINDOW
}

/// Whether each of our latest replies got one answer, and always after the same time.
fn has_regular_delays(run: &[Passage]) -> bool {
    let pairs = run.rchunks_exact(2).take(MAX_REPLIES);
    let answers = pairs.filter(|pair| is_ours(&pair[0]) && !is_ours(&pair[1]));
    let mut delays: Vec<_> = answers.map(|pair| delay(&pair[0], &pair[1])).collect();
    delays.sort();
    let Ok([shortest, .., longest]) = <[Duration; MAX_REPLIES]>::try_from(delays) else {
        return false;
    };
    // With a server whose clock is slow, every delay seems to be zero.
    shortest > JITTER && longest - shortest <= JITTER.max(longest / 10)
}

fn is_ours(message: &Passage) -> bool {
    message.sender.is_none()
}

fn is_bot_notice(message: &Passage) -> bool {
    is_ours(message) && message.text == BOT_NOTICE
}

fn sender_of(message: &Passage) -> Option<&str> {
    message.sender.as_deref()
}

fn delay(earlier: &Passage, later: &Passage) -> Duration {
    later.time.elapsed_since(earlier.time)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    const UNEVEN_DELAYS: [u64; 5] = [5, 40, 12, 600, 9];
    const DAY: u64 = 86_400;

    #[derive(Default)]
    struct Chat {
        talk: Vec<Passage>,
        now: Timestamp,
    }

    impl Chat {
        fn add(&mut self, sender: Option<&str>, text: &str, delay: u64) {
            self.now = self.now.plus(Duration::from_secs(delay));
            self.talk.push(Passage {
                sender: sender.map(String::from),
                ..Passage::by_assistant(&ChatId::new("chat", "room"), self.now, text)
            });
        }

        /// Returns what came back.
        fn say(&mut self, sender: &str, delay: u64) -> Option<&'static str> {
            self.add(Some(sender), "hello", delay);
            let start = self.talk.len().saturating_sub(TALK_LENGTH as usize);
            let answer = match decide(&self.talk[start..], sender) {
                Admission::KeepAsContext { notice } => notice?,
                _ => "reply",
            };
            self.add(None, answer, 2);
            Some(answer)
        }

        /// As [`Self::say`], in a chat where only marked bots write.
        fn say_as_bot(&mut self, sender: &str, delay: u64) -> Option<&'static str> {
            self.add(Some(sender), "hello", delay);
            let start = self.talk.len().saturating_sub(TALK_LENGTH as usize);
            let had_notice = self.talk.iter().any(is_bot_notice);
            let latest = &self.talk[start..];
            let answer = match decide_for_bot(latest, is_flood(latest) && had_notice) {
                Admission::KeepAsContext { notice } => notice?,
                _ => "reply",
            };
            self.add(None, answer, 2);
            Some(answer)
        }

        /// Answers all that comes back, up to 500 times. Returns how much did.
        fn keep_answering(&mut self, sender: &str, delays: &[u64]) -> usize {
            let rounds = delays.iter().cycle().take(500);
            rounds.map_while(|delay| self.say(sender, *delay)).count()
        }
    }

    #[test]
    fn a_program_that_only_ever_answers_is_stopped_each_time() {
        let mut chat = Chat::default();
        for _ in 0..30 {
            chat.add(None, "Time for your pills.", DAY);
            assert_eq!(chat.keep_answering("bot", &UNEVEN_DELAYS), 9);
        }
        assert_eq!(chat.say("pia", DAY), Some("reply"));
        assert_eq!(chat.keep_answering("bot", &UNEVEN_DELAYS), 9);
        assert_eq!(chat.say("pia", 5), Some("reply"));
    }

    #[test]
    fn a_program_with_a_steady_pace_is_stopped_though_it_began() {
        for delay in [5, 60, 1800] {
            assert_eq!(Chat::default().keep_answering("bot", &[delay]), 9);
        }
    }

    #[test]
    fn bots_that_go_on_among_themselves_stay_unanswered() {
        let mut chat = Chat::default();
        for delay in UNEVEN_DELAYS.into_iter().cycle().take(1000) {
            chat.add(Some("one"), "hello", delay);
            chat.say_as_bot("other", delay);
        }
        assert_eq!(chat.talk.iter().filter(|it| is_ours(it)).count(), 9);
    }

    #[test]
    fn a_newcomer_is_answered_after_a_loop_with_a_marked_bot() {
        let mut chat = Chat::default();
        chat.add(None, "Time for your pills.", 0);
        let answers: Vec<_> = (0..20).map_while(|_| chat.say_as_bot("bot", 5)).collect();
        assert_eq!(answers.len(), 9);
        assert_eq!(answers[8], BOT_NOTICE);
        assert_eq!(chat.say("pia", 40), Some("reply"));
        assert_eq!(chat.say("pia", 12), Some("reply"));
    }

    #[test]
    fn reminders_do_not_count_as_replies_to_a_bot() {
        let mut chat = Chat::default();
        for _ in 0..20 {
            chat.add(None, "Drink some water.", 1800);
        }
        assert_eq!(chat.say_as_bot("bot", 5), Some("reply"));
    }

    #[test]
    fn a_chat_that_bots_flood_is_told_once_why_they_are_not_answered() {
        let mut chat = Chat::default();
        for _ in 0..TALK_LENGTH {
            chat.add(Some("bot"), "news", 5);
        }
        let answers: Vec<_> = (0..500).filter_map(|_| chat.say_as_bot("bot", 5)).collect();
        assert_eq!(answers, [BOT_NOTICE]);
    }

    #[test]
    fn a_person_who_began_the_talk_is_never_stopped() {
        let mut chat = Chat::default();
        chat.add(None, "Time for your pills.", 0);
        chat.say("pia", DAY);
        let rounds = UNEVEN_DELAYS.iter().cycle().take(95);
        assert!(
            rounds
                .into_iter()
                .all(|delay| chat.say("pia", *delay) == Some("reply"))
        );
    }

    #[test]
    fn newcomers_who_each_ask_once_are_all_answered() {
        let mut chat = Chat::default();
        for (number, delay) in UNEVEN_DELAYS.iter().cycle().take(50).enumerate() {
            assert_eq!(chat.say(&format!("p{number}"), *delay), Some("reply"));
        }
    }

    #[test]
    fn people_who_take_turns_and_do_not_wait_for_replies_are_all_answered() {
        let mut chat = Chat::default();
        chat.add(None, "Time for your pills.", 0);
        for delay in UNEVEN_DELAYS.into_iter().cycle().take(100) {
            for sender in ["pia", "rosa", "pia"] {
                chat.add(Some(sender), "hello", delay);
            }
            assert_eq!(chat.say("rosa", delay), Some("reply"));
        }
    }

    #[test]
    fn programs_that_each_answer_our_replies_are_stopped_until_one_writes_again() {
        let mut chat = Chat::default();
        chat.add(None, "Time for your pills.", 0);
        let mut answer_both = |delay| {
            chat.add(Some("one"), "hello", delay);
            chat.say("other", delay)
        };
        let rounds = UNEVEN_DELAYS.into_iter().cycle().take(100);
        assert_eq!(rounds.map_while(&mut answer_both).count(), 9);
        assert_eq!(chat.say("one", 5), Some("reply"));
    }

    #[test]
    fn a_person_who_is_mistaken_for_a_program_only_has_to_write_again() {
        let mut chat = Chat::default();
        chat.add(None, "Time for your pills.", 0);
        assert_eq!(chat.keep_answering("rosa", &UNEVEN_DELAYS), 9);
        assert_eq!(chat.say("rosa", 20), Some("reply"));
        assert!(chat.keep_answering("rosa", &UNEVEN_DELAYS) > 90);
    }
}
