//! Takes the largest inline files out of a message that is over the size limit.
//!
//! A chat server may put a file's base64 into the JSON of a poll's result. If that made the result
//! unreadable, every later poll would fail too, since it lists the same file.

use std::{cmp::Reverse, ops::Range};

use bytes::BytesMut;
use memchr::{memchr_iter, memmem};

/// Stands for a file that was taken out. It is not base64, so nothing takes it for the file.
const PLACEHOLDER: &[u8] = b"!too-large!";

const MIN_FILE_SIZE: usize = 64 << 10;

/// Returns `message` without as many files as it takes to fit into `size`, or else without all.
/// `message` may be only the start of one. Call this again once the rest has been added.
pub fn without_largest(message: &[u8], size: usize) -> BytesMut {
    let was_cut = |file: &Range<usize>| message[file.clone()].starts_with(PLACEHOLDER);
    let mut files = find_files(message);
    files.sort_by_key(|file| Reverse((was_cut(file), file.len())));
    let mut remaining = message.len();
    files.retain(|file| {
        let must_go = was_cut(file) || remaining > size;
        if must_go {
            remaining -= file.len() - PLACEHOLDER.len();
        }
        must_go
    });
    files.sort_by_key(|file| file.start);

    let mut shortened = BytesMut::with_capacity(remaining);
    let mut position = 0;
    for file in files {
        shortened.extend_from_slice(&message[position..file.start]);
        shortened.extend_from_slice(PLACEHOLDER);
        position = file.end;
    }
    shortened.extend_from_slice(&message[position..]);
    shortened
}

/// The base64 strings in the JSON of a text block, and in `structuredContent`. A content block
/// itself is never one, since it would be invalid without its data.
fn find_files(message: &[u8]) -> Vec<Range<usize>> {
    let is_in_file = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/=-_!".contains(byte);
    let structured_from = memmem::find(message, b"\"structuredContent\"").unwrap_or(message.len());
    let mut files = Vec::new();
    for quote in memchr_iter(b'"', message) {
        if quote < structured_from && !message[..quote].ends_with(b"\\") {
            continue;
        }
        let start = quote + 1;
        let length = message[start..].iter().take_while(is_in_file).count();
        if length >= MIN_FILE_SIZE || message[start..].starts_with(PLACEHOLDER) {
            files.push(start..start + length);
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn result(files: [&str; 2]) -> Vec<u8> {
        json!({"text": json!(files).to_string()}).to_string().into()
    }

    #[test]
    fn only_the_largest_file_goes_even_if_it_arrives_in_parts() {
        let small = "A".repeat(MIN_FILE_SIZE);
        let message = result([&small, &small.repeat(9)]);
        let (start, rest) = message.split_at(5 * MIN_FILE_SIZE);
        let mut buffer = without_largest(start, 2 * MIN_FILE_SIZE);
        buffer.extend_from_slice(rest);
        let shortened = without_largest(&buffer, usize::MAX);
        assert!(shortened == result([&small, "!too-large!"]));
    }

    #[test]
    fn a_content_block_is_left_whole() {
        let message = json!({"data": "A".repeat(MIN_FILE_SIZE)}).to_string();
        assert!(without_largest(message.as_bytes(), 0) == message.as_bytes());
    }
}
