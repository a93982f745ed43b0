//! The process's own memory.

/// Hands freed memory back to the system. Loading a large config takes ten times the memory that
/// its result needs, and glibc would keep all of it.
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    #[expect(
        unsafe_code,
        reason = "malloc_trim takes no pointer, and may be called at any time"
    )]
    unsafe {
        libc::malloc_trim(0);
    }
}
