//! Starts one assistant several times, talks to it, and times that.

mod contender;
mod request;

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

pub use self::contender::Contender;
use crate::{
    harness::{Answer, Request, Rig},
    process::{OwnedChild, await_quiet, proportional},
    setup::{rig_with, spin},
    sized,
};

const MESSAGES_AFTER_THE_FIRST: usize = 9;

/// By then each assistant has done what it put off at its start or after a turn.
const SETTLING: Duration = Duration::from_secs(10);
const PAUSE_AFTER_START: Duration = Duration::from_secs(2);
const PAUSE_BETWEEN_MESSAGES: Duration = Duration::from_millis(200);

/// Times are from the sending of a message to the model's request.
#[derive(Default, Serialize, Deserialize)]
pub struct Samples {
    pub start: Vec<f64>,
    pub first_at_once: Vec<f64>,
    pub first: Vec<f64>,
    pub later: Vec<f64>,
    pub memory: Vec<f64>,
}

struct Running<'a> {
    contender: Contender,
    rig: &'a Rig,
    child: OwnedChild,
}

/// Answers the highest-numbered question that the request holds.
fn script(request: &Request) -> Answer {
    let question = Regex::new(r"question-(\d{4})").unwrap();
    let numbers = question.captures_iter(&request.bytes);
    let newest = numbers.map(|found| found[1].to_vec()).max();
    let number = String::from_utf8(newest.unwrap_or_default()).unwrap();
    Answer::text(format!("answer-{number}"))
}

pub fn measure(contender: Contender) -> Samples {
    let rig = rig_with(script);
    contender.set_up(&rig);
    let mut numbers = 0..;
    let mut samples = Samples::default();
    // The very first start makes files that later ones find.
    Running::start(contender, &rig).ask(numbers.next().unwrap());
    for _ in 0..sized(5, 1) {
        let began = Instant::now();
        let running = Running::start(contender, &rig);
        samples.start.push(began.elapsed().as_secs_f64());
        let time = running.ask(numbers.next().unwrap());
        samples.first_at_once.push(time);
        drop(running);

        let running = Running::start(contender, &rig);
        sleep(PAUSE_AFTER_START);
        await_quiet(running.child.pid());
        samples.first.push(running.ask(numbers.next().unwrap()));
        for number in numbers.by_ref().take(MESSAGES_AFTER_THE_FIRST) {
            sleep(PAUSE_BETWEEN_MESSAGES);
            await_quiet(running.child.pid());
            samples.later.push(running.ask(number));
        }
        if samples.memory.is_empty() {
            sleep(SETTLING);
            let processes = contender.processes(&rig, running.child.pid());
            let memory = processes.into_iter().map(proportional).sum();
            samples.memory.push(memory);
        }
    }
    samples
}

impl<'a> Running<'a> {
    fn start(contender: Contender, rig: &'a Rig) -> Self {
        let child = OwnedChild(contender.command(rig).spawn().unwrap());
        let mut running = Self {
            contender,
            rig,
            child,
        };
        spin("the assistant to be ready", || {
            let has_exited = running.child.has_exited();
            assert!(!has_exited, "it has exited: {}", rig.read("daemon.log"));
            contender.is_ready(rig)
        });
        running
    }

    /// Waits for the right answer, and returns the time until the model was asked.
    fn ask(&self, number: usize) -> f64 {
        let question = format!("question-{number:04}");
        let answer = format!("answer-{number:04}");
        self.rig.model.forget_requests();
        let sent = self.contender.ask(self.rig, &question, &answer);
        let requests = self.rig.model.requests();
        let mut all = requests.iter();
        let first = all.find(|request| String::from_utf8_lossy(&request.bytes).contains(&question));
        (first.unwrap().arrived - sent).as_secs_f64()
    }
}
