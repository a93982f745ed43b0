//! Voice notes. The host does not decode them: it sends their bytes to a transcription server.

mod note;
mod request;
mod transcribe;

pub use self::{
    note::{StoredFile, VoiceNote, store_file},
    request::probe,
    transcribe::{Failure, GroupTranscriber},
};
