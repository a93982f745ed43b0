use super::{
    harness::Harness,
    polling::{LATEST, polling},
};

/// The server has no file to give, so the message ends with a note.
const PHOTO: &str = "photo\n[an attachment could not be fetched]";

/// Chat `a` gets a message whose download takes 40 seconds, and then each chat gets a plain one.
async fn with_slow_download() -> Harness {
    let messages = r#".[] | if .text == "photo" then .files = [{key: 1}] else . end"#;
    let calls = "download = { tool = 'download', args = '{}' }
                 ack = { tool = 'ack', args = '{text: $message.text}' }";
    let channel = polling(LATEST, messages, calls).await;
    channel.run_until(1.0).await;
    channel.server.write("a", "photo");
    channel.server.write("a", "behind it");
    channel.run_until(6.0).await;
    channel.server.write("b", "elsewhere");
    channel.run_until(10.0).await;
    channel
}

#[tokio::test(start_paused = true)]
async fn a_slow_attachment_holds_back_only_its_own_chat() {
    let channel = with_slow_download().await;
    assert_eq!(channel.inbox().await, ["elsewhere"]);
    assert_eq!(channel.server.calls_of("ack").len(), 1);

    channel.run_until(50.0).await;
    assert_eq!(channel.inbox().await, ["elsewhere", PHOTO, "behind it"]);
    assert_eq!(channel.server.calls_of("ack").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_download_that_is_cut_short_goes_on_once_the_server_is_back() {
    let mut channel = with_slow_download().await;
    channel.stop().await;
    channel.server.state().messages.clear();
    channel.server.state().is_down = true;
    channel.start_again().await;
    channel.run_until(100.0).await;
    assert_eq!(channel.inbox().await, ["elsewhere"]);

    channel.server.state().is_down = false;
    channel.run_until(150.0).await;
    assert_eq!(channel.inbox().await, ["elsewhere", PHOTO, "behind it"]);
}
