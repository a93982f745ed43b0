//! Talking to a group on the page.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::json;

use super::{DESK, LISTEN, PHONE, browser::Browser, link};
use crate::harness::{Answer, Rig, script, until};

const GROUPS: &str = "[groups.main]\nadmin = true\n[groups.other]\n";

fn open_chat(rig: &Rig, width: u32) -> Browser {
    let mut browser = Browser::signed_in(width, &link(rig));
    browser.run("await open('Chat')");
    browser
}

#[test]
fn what_was_written_before_a_stop_stays() {
    let release = Arc::new(AtomicBool::new(false));
    let held = release.clone();
    let rig = Rig::scripted(&format!("{LISTEN}{GROUPS}"), move |_| {
        Answer::text("**First** words, and then the rest.").held(2, held.clone())
    });
    let mut browser = open_chat(&rig, DESK);
    browser.write("stream");
    browser.run(
        "await page.locator('#progress strong', { hasText: 'First' }).waitFor();
         await press('Stop'); await see('Stopped.'); await page.reload();
         await page.locator('#entries strong', { hasText: 'First' }).waitFor()",
    );
    release.store(true, Ordering::SeqCst);
    assert_eq!(rig.json(&["turns"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_turn_streams_survives_a_reload_and_can_be_corrected_and_stopped() {
    for width in [PHONE, DESK] {
        let release = Arc::new(AtomicBool::new(false));
        let held = release.clone();
        let rig = Rig::scripted(&format!("{LISTEN}{GROUPS}"), move |request| {
            if script::asked(request) == ["stream"] {
                return Answer::text("**First** words, and then the rest.").held(2, held.clone());
            }
            script::obey(request)
        });
        let mut browser = open_chat(&rig, width);
        browser.write("stream");
        browser.run(
            "const draft = () => page.locator('#progress strong', { hasText: 'First' }).waitFor();
             await draft(); await page.reload(); await draft()",
        );
        release.store(true, Ordering::SeqCst);
        browser.run("await page.locator('#entries').getByText('then the rest').waitFor()");

        browser.write(script::WAIT);
        browser.run("await page.locator('.calls').getByText('running').waitFor(); await inspect('chat-working')");
        browser.write("make it Tuesday");
        script::release(&rig, "main");
        until("the end of the turn", || {
            rig.json(&["turns"])[0]["outcome"] == "answered"
        });
        assert!(
            rig.model
                .requests()
                .pop()
                .unwrap()
                .body
                .to_string()
                .contains("make it Tuesday")
        );
        assert_eq!(rig.json(&["turns"]).as_array().unwrap().len(), 2);

        browser.write("run: sleep 600");
        browser.run(
            "await page.locator('.calls').getByText('sleep 600').waitFor(); await press('Stop')",
        );
        until("the stop", || {
            rig.json(&["turns"])[0]["outcome"] == "stopped"
        });
        browser.run(
            "await page.reload(); await see('then the rest'); await follow('other');
             await see('Say something'); await inspect('chat-of-another-group')",
        );
        assert_eq!(rig.json(&["queue"]), json!([]));
    }
}

#[test]
fn photos_and_files_go_in_and_out() {
    let rig = Rig::start(&format!("{LISTEN}{GROUPS}"));
    let photo = rig.path("cake.png");
    image::RgbImage::from_pixel(300, 200, [200, 150, 90].into())
        .save(&photo)
        .unwrap();
    rig.write("state/groups/main/list é.html", "<script>alert(1)</script>");
    for width in [PHONE, DESK] {
        let mut browser = open_chat(&rig, width);
        browser.run(&format!(
            "await page.getByLabel('Attach').setInputFiles({}); await see('cake.png ×')",
            json!(photo)
        ));
        browser.write(&format!("look {width}"));
        browser.run(&format!(
            "await see('re: look {width}');
             await page.getByAltText('cake.png', {{ exact: true }}).last().waitFor();
             await page.waitForFunction(() => Array.from(document.querySelectorAll('.file img')).at(-1).naturalWidth == 300)"
        ));
        assert!(
            rig.model
                .requests()
                .pop()
                .unwrap()
                .body
                .to_string()
                .contains("base64")
        );

        browser.write(r#"call: send_file {"path": "list é.html", "caption": "Your list."}"#);
        let download = browser.run(
            "await page.locator('.own', { hasText: 'Your list.' }).last().waitFor();
             const [download] = await Promise.all([page.waitForEvent('download'), follow('list é.html')]);
             let text = ''; for await (const chunk of await download.createReadStream()) text += chunk;
             await inspect('chat-files');
             return [download.suggestedFilename(), text]",
        );
        assert_eq!(
            download,
            json!(["list é.html", "<script>alert(1)</script>"])
        );
        rig.settle();
    }
}

#[test]
fn what_a_chat_a_model_or_a_tool_wrote_stays_text_on_every_screen() {
    let markup = "<img src=http://other.test/a onerror=alert(1)><script>alert(2)</script> \
                  ![b](http://other.test/b) [c](javascript:alert(3))";
    let rig = Rig::start(&format!(
        "{LISTEN}[groups.main]\nchats = ['chat:home']\ntrigger = false"
    ));
    rig.write("state/groups/main/CLAUDE.md", markup);
    rig.post(&[json!({"room": "home", "sender": markup, "name": markup, "body": markup})]);
    rig.await_sent("home", 1);
    let task = json!({"text": markup, "every": "1d"});
    rig.mcp("main").call("schedule_task", task).unwrap();
    rig.sql(&format!(
        "INSERT INTO chats (chat, name, last_at) VALUES ('chat:{markup}', '{markup}', unixepoch() * 1000);
         INSERT INTO outbox (chat, text, created, outcome, error) VALUES ('chat:home', '{markup}', 1, 'set aside', '{markup}')"
    ));
    let mut browser = open_chat(&rig, PHONE);
    browser.write(&format!("run: echo '{markup}'"));
    let requested = browser.run(
        "const check = async (name) => {
             await see('onerror=alert(1)'); await inspect(`markup-${name}`);
             if (await page.locator('main img, main script, [href^=javascript]').count()) throw new Error(name);
         };
         await page.locator('#entries .own').waitFor();
         for (const name of ['Chat', 'Overview', 'Queue', 'Schedules', 'Access', 'Memory', 'Turns']) {
             await open(name); await check(name);
         }
         await follow('run: echo'); await page.locator('.call summary').click(); await check('turn');
         return requested",
    );
    assert!(!requested.to_string().contains("other.test"));
}

#[test]
fn a_message_outlasts_the_daemons_absence_and_the_models_and_arrives_once() {
    let is_down = Arc::new(AtomicBool::new(true));
    let outage = is_down.clone();
    let rig = Rig::scripted(&format!("{LISTEN}{GROUPS}"), move |request| {
        match outage.load(Ordering::SeqCst) {
            true => Answer::error(401, "invalid x-api-key"),
            false => script::obey(request),
        }
    });
    let mut browser = open_chat(&rig, PHONE);
    rig.stop();
    browser.run("await page.getByLabel('Your message').fill('Buy milk'); await press('Send'); await see('did not answer')");
    rig.run();
    // The daemon gets the message, and its answer is lost.
    browser.run(
        "await see('is back');
         await page.reload();
         await page.route('**/do/message/*', async (route) => { await route.fetch(); await route.abort() }, { times: 1 });
         await press('Send'); await see('did not answer');
         await press('Send'); await page.waitForFunction(() => !document.getElementById('text').value);
         await see('Waiting for its turn'); await page.locator('#entries .own').waitFor()",
    );
    assert_eq!(
        rig.count("SELECT count(*) FROM inbox WHERE handled IS NULL"),
        1
    );
    is_down.store(false, Ordering::SeqCst);
    rig.ok(&["queue", "retry", "--all"]);
    browser.run("await see('re: Buy milk')");
    rig.settle();
    rig.ok(&["forget", "-g", "main", "--matching", "milk", "--yes"]);
    browser.run(
        "await page.locator('#entries').getByText('milk').first().waitFor({ state: 'detached' })",
    );
}

#[test]
fn a_message_that_was_refused_says_why() {
    let rig = Rig::scripted(&format!("{LISTEN}{GROUPS}"), |request| {
        if request.body.to_string().contains("Buy milk") {
            return Answer::error(400, "messages.0: this is not acceptable");
        }
        script::obey(request)
    });
    let mut browser = open_chat(&rig, PHONE);
    browser.write("Buy milk");
    browser.run("await see('Not answered:'); await follow('See the queue'); await see('A message in this page')");
}

#[test]
fn a_call_is_approved_in_the_chat_and_an_unasked_reply_is_in_the_queue_until_it_is_answered() {
    let config = "[groups.main]\nscopes = ['shop']
        [scopes.shop]\nskill = 'tools'\ntools = ['comment']\nrules.comment.approve = true
        [schedules.pills]\ngroup = 'main'\ncron = '0 9 1 1 *'\ntext = 'Take your pills.'";
    let rig = Rig::start(&format!("{LISTEN}{config}"));
    let mut browser = open_chat(&rig, PHONE);
    browser.run(
        "await open('Schedules'); await press('Run now');
         await open('Queue'); await see('A reply of main'); await follow('Answer in the chat');
         await see('Take your pills.')",
    );
    browser.write(r#"call: shop__comment {"body": "rye"}"#);
    browser.run("await see('Answer with the buttons'); await inspect('chat-approval'); await press('Approve')");
    until("the call", || rig.lines("tools/calls.jsonl").len() == 1);
    rig.settle();
    browser.run("await open('Queue'); await see('Nothing waits')");
    browser.run("await page.goto(new URL('/web/turns/zzz', page.url()).href); await see('That is not here'); errors.length = 0");
}
