//! Each screen does its main job, at both widths.

use serde_json::json;

use super::{DESK, LISTEN, PHONE, browser::Browser, household, link};
use crate::harness::{Rig, until};

const BARE: &str = "skills.tools.enable = false\n[groups.main]";

#[test]
fn each_screen_does_its_job_on_a_phone() {
    use_each_screen(PHONE);
}

#[test]
fn each_screen_does_its_job_on_a_desk() {
    use_each_screen(DESK);
}

fn use_each_screen(width: u32) {
    let rig = household::start();
    let mut browser = Browser::signed_in(width, &link(&rig));
    watch_and_approve(&rig, &mut browser);
    retry_and_drop(&rig, &mut browser);
    read_turns(&mut browser);
    run_schedules(&rig, &mut browser);
    read_access(&rig, &mut browser);
    browser.run(
        "await open('Usage'); await see('$2.00'); await see('% cached'); await see('small');
         if (await page.locator('.columns g').count() != 60) throw new Error('not 30 days twice');
         await inspect('usage');
         await open('Memory'); await see('Pia is vegetarian.'); await see('weekly-shop'); await see('F22');
         await page.getByLabel('What to recall').fill('lasagne'); await press('Recall');
         await see('Still to buy'); await inspect('memory');
         await page.locator('#found a').first().click(); await page.locator('.marked').waitFor();",
    );
    browser.run("await open('Chat')");
    browser.write(household::PLAN);
    browser
        .run("await page.getByRole('cell', { name: 'Tiramisù' }).waitFor(); await inspect('chat')");
    let requested = browser.run("return requested");
    let site = rig.fill("http://127.0.0.1:{port}/web/");
    for url in requested.as_array().unwrap() {
        assert!(url.as_str().unwrap().starts_with(&site), "{url}");
    }
}

fn watch_and_approve(rig: &Rig, browser: &mut Browser) {
    household::ask_for_approval(rig);
    browser.run(
        "await see('A call waits for your approval'); await see('working');
         await see('was set aside in chat:rosa'); await inspect('overview');
         await follow('Log of tools'); await see('Log of tools'); await inspect('log');
         await open('Approvals'); await see('2 loaves of rye'); await inspect('approvals');
         await page.getByLabel('A reason').fill('We still have some.'); await press('Deny');
         await see('No call waits')",
    );
    // The first message says that the call waits.
    assert!(rig.await_sent("home", 2)[1].contains("We still have some."));
    assert!(rig.lines("tools/calls.jsonl").is_empty());
    household::ask_for_approval(rig);
    browser.run("await press('Approve'); await see('No call waits')");
    until("the call", || rig.lines("tools/calls.jsonl").len() == 1);
    rig.await_sent("home", 4);
}

fn retry_and_drop(rig: &Rig, browser: &mut Browser) {
    browser.run(
        "await open('Queue'); await see('The parcel'); await inspect('queue');
         await press('Retry'); await page.getByText('The chemist').waitFor({ state: 'detached' });
         await press('Drop'); await see('Nothing waits')",
    );
    assert_eq!(
        rig.await_sent("rosa", 2)[1],
        "The chemist has your prescription ready."
    );
    assert!(!rig.sent("home").concat().contains("parcel"));
}

fn read_turns(browser: &mut Browser) {
    let found = browser.run(
        "await open('Turns'); await see('spare key'); await inspect('turns');
         const found = [];
         for (const [words, group, outcome] of [['keys', '', ''], ['', 'family', 'answered'], ['', '', 'failed'], ['lasagne', '', '']]) {
             await page.getByLabel('Words to search').fill(words);
             await page.getByLabel('Group').selectOption(group);
             await page.getByLabel('Outcome').selectOption(outcome);
             await Promise.all([page.waitForEvent('load'), press('Search')]);
             found.push(await page.locator('.rows a').allInnerTexts());
         }
         await follow('Sunday lunch'); await page.locator('.call summary').click();
         await see('six, at 12:30'); await see('Cost: $0.'); await inspect('turn');
         return found",
    );
    let order = "Order the usual bread for Saturday";
    let key = "Where did I put the spare key?";
    assert_eq!(found, json!([[key], [order, order], [], [household::PLAN]]));
}

fn run_schedules(rig: &Rig, browser: &mut Browser) {
    browser.run(
        "await open('Schedules'); await see('21:00');
         const pills = page.locator('#task-pills');
         await pills.getByText('History').click(); await pills.getByText('Run now').click();
         await pills.getByText('done').waitFor(); await inspect('schedules');
         await pills.getByText('Pause').click(); await pills.getByText('Resume').waitFor();
         await press('Cancel'); await page.locator('blockquote', { hasText: 'plumber' }).waitFor({ state: 'detached' })",
    );
    assert!(rig.await_sent("rosa", 3)[2].contains("heart pills"));
    let tasks = rig.json(&["tasks"]);
    let tasks = tasks.as_array().unwrap().iter();
    let tasks: Vec<_> = tasks
        .map(|task| json!([task["name"], task["paused"]]))
        .collect();
    assert!(
        tasks.len() == 2 && tasks.contains(&json!(["pills", true])),
        "{tasks:?}"
    );
}

fn read_access(rig: &Rig, browser: &mut Browser) {
    let lines = browser.run(
        "await open('Access'); await follow('family'); await see('The group family');
         await see('after approval'); await see('test.toml:'); await inspect('access');
         await page.locator('.tree').getByText('weather.example.org').waitFor({ state: 'attached' });
         await press('Copy'); await see('Copied.');
         return page.evaluate(() => navigator.clipboard.readText())",
    );
    rig.write("test.toml", rig.read("test.toml") + lines.as_str().unwrap());
    rig.ok(&["reload"]);
    assert_eq!(
        rig.status()["groups"]["class-3b-parents"]["chats"],
        json!(["chat:47\"11"])
    );
}

#[test]
fn an_empty_screen_says_what_would_be_on_it() {
    let rig = Rig::start(&format!("{LISTEN}{BARE}"));
    for width in [PHONE, DESK] {
        Browser::signed_in(width, &link(&rig)).run(
            "for (const [name, line] of Object.entries({
                Overview: 'All is well', Chat: 'Say something', Turns: 'no turns', Approvals: 'No call waits',
                Queue: 'Nothing waits', Schedules: 'Nothing is scheduled', Access: 'There are none',
                Usage: 'No model was called', Memory: 'is empty',
             })) { await open(name); await see(line); await inspect(`empty-${name.toLowerCase()}`); }",
        );
    }
}

#[test]
fn the_overview_shows_a_refused_reload_and_the_daemons_absence_and_outlives_a_restart() {
    let rig = Rig::start(&format!("{LISTEN}{BARE}"));
    let mut browser = Browser::signed_in(DESK, &link(&rig));
    let config = rig.read("test.toml");
    rig.write("test.toml", format!("{config}\nchtas = []"));
    browser.run("await see('did you mean `chats`'); await see('a change was refused'); await inspect('refused')");
    rig.write("test.toml", config);
    rig.stop();
    // The browser logs each connection that is refused.
    browser.run("await see('The assistant is away'); errors.length = 0");
    rig.run();
    browser.run("await page.locator('#away:empty').waitFor({ state: 'attached' }); await see('All is well')");
}

#[test]
fn more_tabs_than_a_browser_has_connections_all_load_and_update() {
    let rig = Rig::start(&format!("{LISTEN}{BARE}"));
    let mut browser = Browser::signed_in(DESK, &link(&rig));
    browser.run(
        "for (let count = 0; count < 7; count++) {
             const tab = await context.newPage();
             await tab.goto(page.url()); await tab.getByText('All is well').waitFor();
         }",
    );
    rig.write("test.toml", rig.read("test.toml") + "\nchtas = []");
    let updated = browser.run(
        "for (const tab of context.pages()) await tab.getByText('a change was refused').waitFor();
         return context.pages().length",
    );
    assert_eq!(updated, 8);
}

#[test]
fn the_page_can_be_used_with_a_keyboard_alone() {
    let rig = Rig::start(&format!("{LISTEN}{BARE}"));
    Browser::signed_in(DESK, &link(&rig)).run(
        "const tabTo = async (wanted) => {
             for (let count = 0; count < 20; count++) {
                 await page.keyboard.press('Tab');
                 if (await page.locator(`${wanted}:focus`).count()) return;
             }
             throw new Error(`Tab does not reach ${wanted}`);
         };
         await page.waitForLoadState(); await tabTo('#screens a:text(\"Chat\")');
         await Promise.all([page.waitForEvent('load'), page.keyboard.press('Enter')]);
         await tabTo('#text'); await page.keyboard.type('hello\\n'); await see('re: hello');
         await page.keyboard.type('again\\n'); await see('re: again'); await tabTo('#files')",
    );
}
