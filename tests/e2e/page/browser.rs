//! A Chromium that tests/browser/driver.mjs drives.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

use crate::harness::test_tool;

pub struct Browser {
    driver: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
    pub fn start(width: u32) -> Self {
        let mut driver = Command::new(test_tool("node/bin/node"))
            .arg(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/tests/browser/driver.mjs"
            ))
            .arg(test_tool("browser"))
            .arg(width.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(driver.stdout.take().unwrap());
        Self { driver, answers }
    }

    pub fn signed_in(width: u32, link: &str) -> Self {
        let mut browser = Self::start(width);
        browser.visit(link);
        browser.run("await see('Latest turns')");
        browser
    }

    #[track_caller]
    pub fn visit(&mut self, url: &str) {
        self.run(&format!(
            "await page.goto({}, {{ waitUntil: 'commit' }})",
            json!(url)
        ));
    }

    /// Runs the body of an async function, which has the driver's names.
    #[track_caller]
    pub fn run(&mut self, code: &str) -> Value {
        writeln!(self.driver.stdin.as_ref().unwrap(), "{}", json!(code)).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let mut answer: Value = serde_json::from_str(&line).expect("the driver has ended");
        if let Some(error) = answer["error"].as_str() {
            panic!("{code}\n{error}");
        }
        answer["value"].take()
    }

    /// Sends a message in the chat that is open.
    #[track_caller]
    pub fn write(&mut self, text: &str) {
        self.run(&format!(
            "await page.getByLabel('Your message').fill({}); await press('Send');
             await page.waitForFunction(() => !document.getElementById('text').value)",
            json!(text)
        ));
    }
}

impl Drop for Browser {
    /// The driver ends when its input does.
    fn drop(&mut self) {
        let _ = self.driver.wait();
    }
}
