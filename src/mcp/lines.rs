//! MCP's stdio transport: one message on each line, over a pipe or through a tunnel.

use std::io;

use bytes::BytesMut;
use memchr::memchr;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};

use super::{
    connection::{Connection, ID_SEARCH_SIZE},
    inline_files::without_largest,
    polling::Polling,
};

/// The size limit for one message from a server, on any transport.
pub const MAX_MESSAGE_MIB: usize = 64;
pub const MAX_MESSAGE_SIZE: usize = MAX_MESSAGE_MIB << 20;

/// A message over the limit is shortened to this size, which leaves room for the rest of it.
const SHORTENED_SIZE: usize = MAX_MESSAGE_SIZE / 2;

/// How many bytes we aim to read or write with one system call.
const CHUNK_SIZE: usize = 64 << 10;

/// The read buffer grows when it has less free space than this.
const MIN_FREE_SPACE: usize = 1024;

/// Moves messages in both directions until one direction ends, and returns the reason.
pub async fn run(
    from_server: impl AsyncRead + Unpin,
    to_server: impl AsyncWrite + Unpin,
    outgoing: mpsc::Receiver<String>,
    connection: &Connection,
) -> String {
    let polling = Polling::default();
    let result = tokio::select! {
        result = read_lines(from_server, connection, &polling) => result,
        result = write_lines(to_server, outgoing, &polling) => result,
        never = polling.run() => match never {},
    };
    match result {
        Ok(()) => "it closed its output".into(),
        Err(error) => format!("its pipe broke ({error})"),
    }
}

/// Lines that are already waiting are sent together in one write.
async fn write_lines(
    mut to_server: impl AsyncWrite + Unpin,
    mut outgoing: mpsc::Receiver<String>,
    polling: &Polling,
) -> io::Result<()> {
    while let Some(mut batch) = outgoing.recv().await {
        while batch.len() < CHUNK_SIZE
            && let Ok(line) = outgoing.try_recv()
        {
            batch.push_str(&line);
        }
        to_server.write_all(batch.as_bytes()).await?;
        to_server.flush().await?;
        polling.note_message();
    }
    Ok(())
}

async fn read_lines(
    mut from_server: impl AsyncRead + Unpin,
    connection: &Connection,
    polling: &Polling,
) -> io::Result<()> {
    let mut buffer = BytesMut::new();
    // The buffer has no newline before this position.
    let mut search_from = 0;
    // The line that is being read passed the limit, and its middle was thrown away.
    let mut line_was_cut = false;
    // It passed the limit, and files were taken out of it.
    let mut line_lost_files = false;
    loop {
        if buffer.capacity() - buffer.len() < MIN_FREE_SPACE {
            buffer.reserve(CHUNK_SIZE.max(buffer.len()));
        }
        if from_server.read_buf(&mut buffer).await? == 0 {
            return Ok(());
        }
        polling.note_message();
        while let Some(newline) = memchr(b'\n', &buffer[search_from..]) {
            let mut line = buffer.split_to(search_from + newline + 1).freeze();
            search_from = 0;
            if line.len() > CHUNK_SIZE {
                // Move the rest to a new buffer, so that the large one is freed with the line.
                buffer = BytesMut::from(&buffer[..]);
            }
            if std::mem::take(&mut line_lost_files) || line.len() > MAX_MESSAGE_SIZE {
                line = without_largest(&line, MAX_MESSAGE_SIZE).freeze();
            }
            if line_was_cut || line.len() > MAX_MESSAGE_SIZE {
                line_was_cut = false;
                let reason = format!("it is larger than the limit of {MAX_MESSAGE_MIB} MiB");
                connection.fail_unreadable(&line, &reason);
            } else {
                connection.receive(line).await;
            }
        }
        if buffer.len() > MAX_MESSAGE_SIZE {
            buffer = without_largest(&buffer, SHORTENED_SIZE);
            line_lost_files = true;
            if buffer.len() > SHORTENED_SIZE {
                buffer = keep_both_ends(&buffer);
                line_was_cut = true;
            }
        }
        search_from = buffer.len();
    }
}

/// Cuts the middle out of a message that is too large. Its id is at one of the ends.
fn keep_both_ends(message: &[u8]) -> BytesMut {
    let mut ends = BytesMut::from(&message[..ID_SEARCH_SIZE]);
    ends.extend_from_slice(&message[message.len() - ID_SEARCH_SIZE..]);
    ends
}
