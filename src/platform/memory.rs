//! The process's own memory.

use std::{fs, ops::Range, path::Path, ptr};

use super::libraries::mapped_file;

/// Gives up the memory that only the work so far has needed. Call it when a start-up is over.
pub fn release_memory() {
    release_program_pages();
    release_freed_heap();
}

/// Loading a large config takes ten times the memory that its result needs, and glibc would keep
/// all of it.
fn release_freed_heap() {
    #[cfg(target_env = "gnu")]
    #[expect(
        unsafe_code,
        reason = "malloc_trim takes no pointer, and may be called at any time"
    )]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// A start reads megabytes of the program that are not needed again, such as its relocations and
/// the parser of the command line. This unmaps the program's pages, and those that are needed
/// again are mapped again. The others stay in the kernel's file cache until it needs the room.
fn release_program_pages() {
    let Ok(smaps) = fs::read_to_string("/proc/self/smaps") else {
        return;
    };
    let own_code = (release_program_pages as *const ()).addr();
    for addresses in unchanged_parts_of_file(&smaps, own_code) {
        let start = ptr::without_provenance_mut(addresses.start);
        #[expect(
            unsafe_code,
            reason = "these pages are read-only and equal to the file's, so they come back unchanged"
        )]
        unsafe {
            libc::madvise(start, addresses.len(), libc::MADV_DONTNEED);
        }
    }
}

/// The read-only mappings of the file that is mapped at `address`, less those in which a page was
/// ever written. The loader writes to relocated data before it makes that read-only.
fn unchanged_parts_of_file(smaps: &str, address: usize) -> Vec<Range<usize>> {
    let lines: Vec<_> = smaps.lines().collect();
    let entries = lines.chunk_by(|_, next| parse_addresses(next).is_none());
    let mappings: Vec<_> = entries.filter_map(FileMapping::parse).collect();
    let Some(own) = mappings.iter().find(|it| it.addresses.contains(&address)) else {
        return Vec::new();
    };
    mappings
        .iter()
        .filter(|mapping| mapping.file == own.file && mapping.is_unchanged)
        .map(|mapping| mapping.addresses.clone())
        .collect()
}

struct FileMapping<'a> {
    addresses: Range<usize>,
    file: &'a Path,
    /// It is read-only, and has no private copy of any page.
    is_unchanged: bool,
}

impl<'a> FileMapping<'a> {
    /// Reads the lines of one entry of `smaps`.
    fn parse(entry: &[&'a str]) -> Option<Self> {
        let (heading, fields) = entry.split_first()?;
        let permissions = heading.split(' ').nth(1)?;
        let is_zero = |name| {
            let mut lines = fields.iter();
            lines.any(|line| line.split_whitespace().eq([name, "0", "kB"]))
        };
        Some(Self {
            addresses: parse_addresses(heading)?,
            file: mapped_file(heading)?,
            is_unchanged: !permissions.contains('w') && is_zero("Anonymous:") && is_zero("Swap:"),
        })
    }
}

/// Only the first line of an entry starts with addresses.
fn parse_addresses(line: &str) -> Option<Range<usize>> {
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    let parse = |digits| usize::from_str_radix(digits, 16).ok();
    Some(parse(start)?..parse(end)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(heading: &str, anonymous: u32, swap: u32) -> String {
        format!(
            "{heading}\nRss:  8 kB\nAnonymous:  {anonymous} kB\nSwap:  {swap} kB\nVmFlags: rd\n"
        )
    }

    #[test]
    fn only_pages_that_the_programs_file_can_restore_are_released() {
        let smaps = [
            entry("1000-2000 r--p 00000000 fe:00 7   /opt/a program", 0, 0),
            entry("2000-3000 r-xp 00001000 fe:00 7   /opt/a program", 0, 0),
            entry("3000-4000 r--p 00002000 fe:00 7   /opt/a program", 4, 0),
            entry("4000-5000 r--p 00003000 fe:00 7   /opt/a program", 0, 4),
            entry("5000-6000 rw-p 00004000 fe:00 7   /opt/a program", 0, 0),
            entry("6000-7000 r-xp 00000000 00:00 0", 0, 0),
            entry("7000-8000 r--p 00000000 fe:00 8   /opt/another", 0, 0),
            "8000-9000 r--p 00005000 fe:00 7   /opt/a program\n".into(),
        ]
        .concat();

        let released = unchanged_parts_of_file(&smaps, 0x2800);
        assert_eq!(released, [0x1000..0x2000, 0x2000..0x3000]);
        assert!(unchanged_parts_of_file(&smaps, 0x6800).is_empty());
    }
}
