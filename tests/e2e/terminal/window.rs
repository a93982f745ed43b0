//! `nonnaclaw` on a pseudo-terminal, with an emulator that keeps the screen and the scrollback.

use std::{
    fs::File,
    io::{Read, Write},
    num::NonZeroU16,
    process::{Child, Command},
    sync::{Arc, Mutex, MutexGuard},
    thread::{self, JoinHandle},
};

use rustix::{
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize},
};

use crate::harness::{Rig, until, wait};

const SCROLLBACK_ROWS: usize = 20_000;

pub struct Window {
    pty: File,
    child: Child,
    reader: JoinHandle<()>,
    output: Arc<Mutex<Output>>,
}

pub struct Output {
    pub emulator: vt100::Parser,
    pub bytes: Vec<u8>,
}

impl Window {
    /// With a size of zero, the emulator has 24 rows of 80 columns.
    pub fn open(rig: &Rig, args: &[&str], rows: u16, columns: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let pty = File::from(openpt(flags).unwrap());
        unlockpt(&pty).unwrap();
        set_size(&pty, rows, columns);
        let peer = ioctl_tiocgptpeer(&pty, flags).unwrap();
        let plain = rig.command(args);
        let variables = plain.get_envs().map(|(name, value)| (name, value.unwrap()));
        // As the command's controlling terminal, it turns Ctrl-C into a signal.
        let child = Command::new("setsid")
            .arg("--ctty")
            .arg(plain.get_program())
            .args(args)
            .current_dir(rig.path(""))
            .env_clear()
            .env("TERM", "xterm-256color")
            .envs(variables)
            .stdin(peer.try_clone().unwrap())
            .stdout(peer.try_clone().unwrap())
            .stderr(peer)
            .spawn()
            .unwrap();
        let output = Arc::new(Mutex::new(Output {
            emulator: vt100::Parser::new(or(rows, 24), or(columns, 80), SCROLLBACK_ROWS),
            bytes: Vec::new(),
        }));
        let reader = thread::spawn({
            let pty = pty.try_clone().unwrap();
            let output = output.clone();
            move || read_output(pty, &output)
        });
        Self {
            pty,
            child,
            reader,
            output,
        }
    }

    pub fn output(&self) -> MutexGuard<'_, Output> {
        self.output.lock().unwrap()
    }

    pub fn press(&mut self, keys: &str) {
        self.pty.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let mut output = self.output();
        output.emulator.set_size(or(rows, 24), or(columns, 80));
        set_size(&self.pty, rows, columns);
    }

    /// The rows of the scrollback, and then those of the screen.
    pub fn text(&self) -> String {
        let mut screen = self.output().emulator.screen().clone();
        let columns = screen.size().1.get();
        let mut rows = Vec::new();
        for offset in (1..=screen.scrollback_len()).rev() {
            screen.set_scrollback(offset);
            rows.extend(screen.rows(0, columns).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, columns));
        let rows: Vec<&str> = rows.iter().map(|row| row.trim_end()).collect();
        rows.join("\n").trim_end().into()
    }

    #[track_caller]
    pub fn await_text(&self, part: &str) -> String {
        wait(part, || {
            Some(self.text()).filter(|text| text.contains(part))
        })
    }

    /// Waits for the command's end, and says whether it succeeded.
    #[track_caller]
    pub fn finish(&mut self) -> bool {
        let status = wait("the command to end", || self.child.try_wait().unwrap());
        until("the end of its output", || self.reader.is_finished());
        let modes = tcgetattr(&self.pty).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ECHO), "the echo was left off");
        status.success()
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("{}", self.output().emulator.screen().contents());
        }
    }
}

fn read_output(mut pty: File, output: &Mutex<Output>) {
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = pty.read(&mut buffer) {
        let mut output = output.lock().unwrap();
        output.emulator.process(&buffer[..length]);
        output.bytes.extend(&buffer[..length]);
    }
}

fn set_size(pty: &File, rows: u16, columns: u16) {
    let size = Winsize {
        ws_row: rows,
        ws_col: columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    tcsetwinsize(pty, size).unwrap();
}

fn or(size: u16, default: u16) -> NonZeroU16 {
    NonZeroU16::new(size).or(NonZeroU16::new(default)).unwrap()
}
