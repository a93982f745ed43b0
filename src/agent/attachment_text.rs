//! Reads the text of attachments for the host, which makes it searchable.

use std::{path::Path, time::Duration};

use anyhow::Result;
use rustix::fs::OFlags;
use tokio::time::{Instant, timeout};

use super::{
    file,
    media::{self, Kind, Selection},
    reporter::Reporter,
};
use crate::wire::MAX_REPORTED_TEXT;

/// No further file is begun after this long. The rest are read in a later turn.
const TIME_PER_TURN: Duration = Duration::from_secs(3);

const FILE_TIMEOUT: Duration = Duration::from_secs(15);

/// A file that cannot be read is reported with no text, so that it is not tried again.
pub async fn report(paths: &[String], reporter: &mut Reporter<'_>) {
    let began = Instant::now();
    for path in paths.iter().take_while(|_| began.elapsed() < TIME_PER_TURN) {
        let read = timeout(FILE_TIMEOUT, text_of(Path::new(path))).await;
        let text = read.ok().and_then(Result::ok).unwrap_or_default();
        reporter.attachment(path, &text).await;
    }
}

async fn text_of(path: &Path) -> Result<String> {
    match media::kind_of_file(path)? {
        Some(Kind::Image) => Ok(String::new()),
        Some(Kind::Pdf) => {
            let only_text = Selection::from_start(MAX_REPORTED_TEXT, 0);
            Ok(media::read_file(path, Kind::Pdf, only_text).await?.text)
        }
        None => {
            let file = file::open(path, OFlags::RDONLY)?;
            let bytes = file::read_up_to(&file, MAX_REPORTED_TEXT)?;
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            let is_binary = text.contains('\0');
            Ok(if is_binary { "".into() } else { text.into() })
        }
    }
}
