//! What a model call cost, read from its response as that passes by.

use crate::wire::usage::{ReportedUsage, Tokens};

/// A response that is not a stream of events is kept up to this size, to be read when it is whole.
const MAX_DOCUMENT: usize = 8 << 20;

/// For estimates, where a server reports nothing.
const BYTES_PER_TOKEN: u64 = 4;

/// How the response ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ResponseEnd {
    Complete,
    /// The connection to the server broke.
    Broken,
    /// The caller hung up.
    Abandoned,
}

pub struct Meter {
    request_bytes: u64,
    /// The most output that the request asked for.
    max_output_tokens: u64,
    reported: ReportedUsage,
    events: u64,
    response_bytes: u64,
    /// The lines so far of a response that is one JSON document on several lines.
    document: Vec<u8>,
    /// After the last event of a stream, a client may well hang up.
    saw_last_event: bool,
}

impl Meter {
    pub fn new(request_bytes: usize, max_output_tokens: u32) -> Self {
        Self {
            request_bytes: request_bytes as u64,
            max_output_tokens: max_output_tokens.into(),
            reported: ReportedUsage::default(),
            events: 0,
            response_bytes: 0,
            document: Vec::new(),
            saw_last_event: false,
        }
    }

    /// Reads the next part of the response, which must be whole lines.
    pub fn read(&mut self, lines: &[u8]) {
        self.response_bytes += lines.len() as u64;
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            self.read_line(line);
        }
    }

    fn read_line(&mut self, line: &[u8]) {
        let data = line.strip_prefix(b"data:").unwrap_or(line).trim_ascii();
        self.saw_last_event |= data == b"[DONE]" || line.starts_with(b"event: message_stop");
        let in_document = !self.document.is_empty();
        if !in_document && data.starts_with(b"{") && data.ends_with(b"}") {
            self.events += 1;
            let usage = read_usage(data);
            // Ollama's stream has no marker at its end, but only its last line has these counts.
            self.saw_last_event |= usage.output().is_some()
                && memchr::memmem::find(data, br#""eval_count""#).is_some();
            self.reported.merge(usage);
        } else if (in_document || line.starts_with(b"{")) && self.document.len() < MAX_DOCUMENT {
            self.document.extend(line);
        }
    }

    /// What the server itself has reported.
    pub fn reported(&self) -> ReportedUsage {
        let mut reported = self.reported;
        reported.merge(read_usage(&self.document));
        reported
    }

    /// The tokens to bill. What the server did not report, or had not yet reported when the
    /// response was cut, is estimated from sizes.
    pub fn total(&self, end: ResponseEnd) -> Tokens {
        let reported = self.reported();
        let is_stream = self.events > 1;
        let estimate = if is_stream {
            self.events
        } else {
            self.response_bytes / BYTES_PER_TOKEN
        };
        let mut output = reported.output().unwrap_or(estimate);
        if end != ResponseEnd::Complete {
            output = output.max(estimate);
        }
        // The provider may go on working for a caller that has left, so that costs all that it
        // could.
        if end == ResponseEnd::Abandoned && !self.saw_last_event {
            output = output.max(self.max_output_tokens);
        }
        let input = reported
            .input()
            .unwrap_or(self.request_bytes / BYTES_PER_TOKEN);
        Tokens {
            input,
            output,
            ..reported.tokens()
        }
    }
}

fn read_usage(json: &[u8]) -> ReportedUsage {
    ReportedUsage::read(&mut serde_json::Deserializer::from_slice(json))
}

#[cfg(test)]
mod tests {
    use super::{ResponseEnd::*, *};

    fn counts(meter: &Meter, end: ResponseEnd) -> (u64, u64) {
        let tokens = meter.total(end);
        (tokens.input, tokens.output)
    }

    #[test]
    fn usage_is_read_from_streams_and_estimated_when_they_are_cut() {
        let mut meter = Meter::new(4000, 500);
        meter.read(b"data: {\"usage\":{\"input_tokens\":7,\"cache_read_input_tokens\": 90,\"output_tokens\":1}}\n\n");
        meter.read(&b"data: {\"text\":\"\\\"output_tokens\\\":999\"}\n\n".repeat(20));
        assert_eq!(counts(&meter, Broken), (97, 21));
        meter.read(b"data: {\"usage\":{\"output_tokens\":12}}\n\n");
        assert_eq!(counts(&meter, Complete), (97, 12));
        assert_eq!(meter.total(Complete).cached, 90);

        let mut document = Meter::new(4000, 500);
        document.read(b"{\n\"content\": [{\"input\": {\"usage\": {\"input_tokens\": 999}}}],\n");
        document.read(b"\"usage\": {\"input_tokens\": 5, \"output_tokens\": 2}\n}");
        assert_eq!(counts(&document, Complete), (5, 2));
        assert_eq!(counts(&Meter::new(4000, 500), Broken), (1000, 0));
    }

    #[test]
    fn an_abandoned_call_costs_its_whole_cap_unless_its_stream_was_over() {
        for last_line in [
            &b"data: [DONE]\n"[..],
            b"event: message_stop\n",
            b"{\"eval_count\":3}\n",
        ] {
            let mut meter = Meter::new(4000, 500);
            meter.read(b"{\"message\":{\"content\":\"a\"}}\n{\"message\":{\"content\":\"b\"}}\n");
            assert_eq!(meter.total(Abandoned).output, 500);
            meter.read(last_line);
            assert!(meter.total(Abandoned).output <= 3);
        }
    }
}
