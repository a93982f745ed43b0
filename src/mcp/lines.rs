//! MCP's stdio transport: one message a line, on a pipe or through a tunnel.

use std::io;

use bytes::BytesMut;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};

use super::connection::Connection;

/// The largest message from a server.
pub const MAX_MESSAGE: usize = 64 << 20;

const READ_SIZE: usize = 64 << 10;

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

/// Carries a connection until either direction ends, and says why it did.
pub async fn carry(
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    outgoing: mpsc::Receiver<String>,
    connection: &Connection,
) -> String {
    let ended = tokio::select! {
        ended = read(input, connection) => ended,
        ended = write(output, outgoing) => ended,
    };
    ended.map_or_else(
        |error| format!("its pipe broke ({error})"),
        |()| "it closed its output".into(),
    )
}

async fn write(
    mut output: impl AsyncWrite + Unpin,
    mut outgoing: mpsc::Receiver<String>,
) -> io::Result<()> {
    while let Some(mut batch) = outgoing.recv().await {
        while batch.len() < READ_SIZE
            && let Ok(line) = outgoing.try_recv()
        {
            batch.push_str(&line);
        }
        output.write_all(batch.as_bytes()).await?;
        output.flush().await?;
    }
    Ok(())
}

async fn read(mut input: impl AsyncRead + Unpin, connection: &Connection) -> io::Result<()> {
    let mut buffer = BytesMut::new();
    let (mut searched, mut oversized) = (0, false);
    loop {
        if buffer.capacity() - buffer.len() < 1024 {
            buffer.reserve(READ_SIZE.max(buffer.len()));
        }
        if input.read_buf(&mut buffer).await? == 0 {
            return Ok(());
        }
        while let Some(end) = memchr::memchr(b'\n', &buffer[searched..]) {
            let line = buffer.split_to(searched + end + 1).freeze();
            searched = 0;
            if line.len() > READ_SIZE {
                // Let go of the large allocation along with the line.
                buffer = BytesMut::from(&buffer[..]);
            }
            if std::mem::take(&mut oversized) || line.len() > MAX_MESSAGE {
                connection.fail_by_scanning(
                    &line,
                    &format!("it is larger than the limit of {} MiB", MAX_MESSAGE >> 20),
                );
            } else {
                connection.receive(line).await;
            }
        }
        if buffer.len() > MAX_MESSAGE {
            // Keep both ends: the id is at one of them.
            buffer = [&buffer[..64], &buffer[buffer.len() - 64..]].concat()[..].into();
            oversized = true;
        }
        searched = buffer.len();
    }
}
