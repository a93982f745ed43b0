//! Reads a feed, and puts its new messages into the inbox.
//!
//! A mapping does not say how its server lists messages. Servers repeat old ones, leave out ids and
//! times, and hold polls open, so the poller learns what it needs from the replies. One poll is:
//!
//! 1. `poller` asks from the stored position. A result that is the same as the last needs no work.
//! 2. `paging` follows `inbound.older` until a page reaches back to a known message.
//! 3. `classify` finds each message to be known, history, in an undeclared chat, or new.
//! 4. `commit` stores the new ones and the new position in one transaction, where `echo` finds the
//!    assistant's own and `admit` decides what starts a turn. Only then are they acknowledged. One
//!    with a body or files to fetch is left to `completion`. Pushed messages start at step 3.
//! 5. `knowledge` is updated from the poll's `summary`, and `pause` says when `reader` polls again.
//!
//! Now and then, `look_back` adds a page of earlier messages, to find those that came late.
//!
//! A feed has two phases. The store remembers for each chat that it is past its history, so what
//! arrives during a restart is still new.
//!
//! ```text
//!                        the position rests, a new message comes, or a poll was held
//! start --> ReadingHistory ------------------------------------------------------> Live
//!                 ^------------------------- the config changes ---------------------'
//! ```
//!
//! A message that is not known is classified by the first row that fits:
//!
//! | The message | Class |
//! |---|---|
//! | is in a chat that no group has | undeclared |
//! | is dated two minutes before its chat was declared, or before what `seen` remembers | history |
//! | has no time, and is listed before a known one by a server whose order is reliable | history |
//! | is in a chat that is past its history, or its `Delivery` is `Awaited` | new |
//! | has no time, and its `Delivery` is `ProbablyAwaited` | new |
//! | is dated after its chat was declared, and not in the future | new |
//! | is any other | history |
//!
//! A message is known by its id. Without one, it is known by its content and how often that occurs.
//! Without a time or a cursor either, it is known by its place in the last list. The poller learns:
//!
//! | Knowledge | From | Effect |
//! |---|---|---|
//! | `Listing` | whether known messages are listed again | If they are not, identical text is new. |
//! | `Order` | a new message that follows a known one | Enables the third row above. |
//! | `Overlap` | a full page of known messages | `$since` moves forward, to get past them. |

mod addressed;
mod admit;
mod answers;
mod classify;
mod commit;
mod completion;
mod context;
mod echo;
mod intake;
mod knowledge;
mod look_back;
mod overlap;
mod paging;
mod passed_over;
mod pause;
mod poller;
mod position;
mod reader;
mod references;
mod summary;
mod test_message;
mod version;
mod voice;

pub use self::{
    reader::FeedReader,
    test_message::{Recognition, TestMessage},
};
