//! What the terminal on standard output can do.

use std::{
    env,
    io::{self, IsTerminal},
};

use super::markdown::{self, Format};
use crate::platform::terminal::window_size;

#[derive(Clone, Copy)]
pub struct Screen {
    /// Whether its cursor can be moved, to erase what was printed.
    pub can_redraw: bool,
    styled: bool,
}

impl Screen {
    /// `None` if standard output is not a terminal.
    pub fn of_stdout() -> Option<Self> {
        let can_redraw = env::var_os("TERM").is_some_and(|name| name != "dumb");
        let allows_color = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        io::stdout().is_terminal().then_some(Self {
            can_redraw,
            styled: can_redraw && allows_color,
        })
    }

    /// The lines of a reply, for the width that the window has now.
    pub fn render(self, label: &str, reply: &str) -> Vec<String> {
        let format = Format {
            width: window_size().columns,
            styled: self.styled,
        };
        markdown::render(label, reply, format)
    }
}
